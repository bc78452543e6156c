package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// epochBits makes each key serve 2^22 packets. RFC 9001, section 6.6, allows
// AES-GCM twice as many, and of a larger size than ours.
const epochBits = 22

// Cipher protects the packets of one session, in place. It allocates only when
// it changes keys, and is not safe for concurrent use.
type Cipher struct {
	secrets       Secrets
	send, receive epoch
	// other is the last receiving key used besides the newest, so that packets
	// reordered around a change of keys do not each cost a derivation.
	other epoch
	nonce [12]byte
}

type epoch struct {
	number int64
	aead   cipher.AEAD
}

// NewCipher returns the Cipher for a handshake's outcome.
func NewCipher(secrets Secrets) (*Cipher, error) {
	c := &Cipher{secrets: secrets}
	if err := c.send.load(&c.secrets.Send, 0); err != nil {
		return nil, err
	}
	if err := c.receive.load(&c.secrets.Receive, 0); err != nil {
		return nil, err
	}
	return c, nil
}

// Seal encrypts the body of packet and fills in its trailer. No number may be
// used twice.
func (c *Cipher) Seal(packet []byte, number int64) error {
	if err := c.send.load(&c.secrets.Send, number>>epochBits); err != nil {
		return err
	}
	body := packet[wire.HeaderSize : len(packet)-wire.TagSize]
	c.send.aead.Seal(body[:0], c.nonceFor(number), body, packet[:wire.HeaderSize])
	return nil
}

// Open decrypts the body of packet, and reports whether it is authentic. If it
// is not, the body is destroyed.
func (c *Cipher) Open(packet []byte, number int64) bool {
	key := &c.receive
	if key.number != number>>epochBits {
		key = &c.other
	}
	if key.load(&c.secrets.Receive, number>>epochBits) != nil {
		return false
	}
	sealed := packet[wire.HeaderSize:]
	if _, err := key.aead.Open(sealed[:0], c.nonceFor(number), sealed, packet[:wire.HeaderSize]); err != nil {
		return false
	}
	if key.number > c.receive.number {
		c.receive, c.other = c.other, c.receive
	}
	return true
}

func (c *Cipher) nonceFor(number int64) []byte {
	binary.BigEndian.PutUint64(c.nonce[4:], uint64(number))
	return c.nonce[:]
}

// load makes e the key of the numbered epoch.
func (e *epoch) load(secret *[KeySize]byte, number int64) error {
	if e.aead != nil && e.number == number {
		return nil
	}
	aead, err := NewAEAD(secret[:], string(binary.BigEndian.AppendUint64([]byte("srcp 1 epoch"), uint64(number))))
	if err == nil {
		*e = epoch{number, aead}
	}
	return err
}

// NewAEAD returns AES-256-GCM, under a key that it derives from secret for the use that label names.
func NewAEAD(secret []byte, label string) (cipher.AEAD, error) {
	block, err := aes.NewCipher(derive(secret, label))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}
