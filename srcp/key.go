package srcp

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/srcp/srcp/internal/protocol/seal"
)

// Key is a secret of 32 random bytes, shared by all endpoints that may talk to
// each other. Printing, logging or marshalling one shows "[srcp key]", or "[no key]"
// if it is empty; Export gives its text.
type Key []byte

const (
	keyPrefix  = "srcp-key-"
	keyVersion = "1:"
	hiddenKey  = "[srcp key]"
	unsetKey   = "[no key]"
)

// NewKey returns a new random key.
func NewKey() Key {
	key := make(Key, seal.KeySize)
	_, _ = rand.Read(key) // It never fails.
	return key
}

// Export returns the key as the line of text that ParseKey reads.
func (k Key) Export() string { return keyPrefix + keyVersion + hex.EncodeToString(k) }

// ParseKey reads the text from Export. White space around it is ignored. Errors
// never quote the text.
func ParseKey(text string) (Key, error) {
	rest, ours := strings.CutPrefix(strings.TrimSpace(text), keyPrefix)
	if !ours {
		return nil, errors.New(`not an SRCP key, which starts with "` + keyPrefix + `": make one with "srcpcat --new-key"`)
	}
	digits, known := strings.CutPrefix(rest, keyVersion)
	if !known {
		return nil, errors.New("the key is of a newer version than this program, or damaged")
	}
	key, err := hex.DecodeString(digits)
	if err != nil || len(key) != seal.KeySize {
		return nil, fmt.Errorf("the key is damaged: %q must be followed by %d hexadecimal digits and nothing else", keyPrefix+keyVersion, 2*seal.KeySize)
	}
	return key, nil
}

// Fingerprint names the key in Stats and logs, and reveals nothing of it. It is empty for a key of the wrong size.
func (k Key) Fingerprint() string {
	key, err := seal.NewKey(k)
	if err != nil {
		return ""
	}
	return key.Fingerprint()
}

func (k Key) placeholder() string {
	if len(k) == 0 {
		return unsetKey
	}
	return hiddenKey
}

// Format prints a placeholder, whatever the verb.
func (k Key) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, k.placeholder()) }

// LogValue returns a placeholder.
func (k Key) LogValue() slog.Value { return slog.StringValue(k.placeholder()) }

// MarshalText returns a placeholder, so that a Config can be logged as JSON.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.placeholder()), nil }
