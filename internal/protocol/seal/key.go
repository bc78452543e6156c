// Package seal is SRCP's cryptography: a Noise NNpsk0 opening, AES-GCM for the
// packets of a session, a MAC for those outside one, and proofs of holding a key.
package seal

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// KeySize is the size of the shared key, and of every secret derived from it.
const KeySize = 32

// fingerprintSize tells a cluster's keys apart, and is short enough to compare by eye.
const fingerprintSize = 6

// Key is the secret that a group of endpoints shares. It is not safe for
// concurrent use.
type Key struct {
	noise, proof []byte
	mac          hash.Hash
	sum          [sha256.Size]byte
	fingerprint  string
}

// CheckKey returns the error that NewKey would, without deriving anything.
func CheckKey(secret []byte) error {
	if len(secret) != KeySize {
		return fmt.Errorf("the key has %d bytes and must have %d", len(secret), KeySize)
	}
	return nil
}

// NewKey prepares a shared key for use.
func NewKey(secret []byte) (*Key, error) {
	if err := CheckKey(secret); err != nil {
		return nil, err
	}
	return &Key{
		noise: derive(secret, "srcp 1 noise"), proof: derive(secret, "srcp 1 proof"),
		mac:         hmac.New(sha256.New, derive(secret, "srcp 1 mac")),
		fingerprint: hex.EncodeToString(derive(secret, "srcp 1 fingerprint")[:fingerprintSize]),
	}, nil
}

// Fingerprint names the key to people, and reveals nothing of it.
func (k *Key) Fingerprint() string { return k.fingerprint }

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

// derive is HKDF-Expand for one block, which cannot fail.
func derive(secret []byte, label string) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write(append([]byte(label), 1))
	return mac.Sum(nil)
}
