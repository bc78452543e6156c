// Package seal is SRCP's cryptography: a Noise NNpsk0 opening, AES-GCM for the
// packets of a session, and a MAC for those outside one.
package seal

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"hash"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// KeySize is the size of the shared key, and of every secret derived from it.
const KeySize = 32

// Key is the secret that a group of endpoints shares. It is not safe for
// concurrent use.
type Key struct {
	noise []byte
	mac   hash.Hash
	sum   [sha256.Size]byte
}

// NewKey prepares a shared key for use.
func NewKey(secret []byte) (*Key, error) {
	if len(secret) != KeySize {
		return nil, fmt.Errorf("the key has %d bytes and must have %d", len(secret), KeySize)
	}
	noise, err := derive(secret, "srcp 1 noise")
	if err != nil {
		return nil, err
	}
	mac, err := derive(secret, "srcp 1 mac")
	if err != nil {
		return nil, err
	}
	return &Key{noise: noise, mac: hmac.New(sha256.New, mac)}, nil
}

// Sign fills in the trailer of a packet that belongs to no session.
func (k *Key) Sign(packet []byte) {
	end := len(packet) - wire.TagSize
	copy(packet[end:], k.tag(packet[:end]))
}

// Signed reports whether a holder of the key made packet.
func (k *Key) Signed(packet []byte) bool {
	end := len(packet) - wire.TagSize
	return hmac.Equal(packet[end:], k.tag(packet[:end]))
}

func (k *Key) tag(b []byte) []byte {
	k.mac.Reset()
	k.mac.Write(b)
	return k.mac.Sum(k.sum[:0])[:wire.TagSize]
}

func derive(secret []byte, label string) ([]byte, error) {
	return hkdf.Expand(sha256.New, secret, label, KeySize)
}
