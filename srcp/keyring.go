package srcp

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/srcp/srcp/internal/follow"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// MaxKeys is the most keys in a KeyRing or a key file. Each costs an HMAC for every stranger's packet.
const MaxKeys = wire.MaxProofs

// KeyRing holds keys that a program supplies, and may change at any time. The first opens
// sessions, and all are accepted. It is safe for concurrent use, and prints as a placeholder.
type KeyRing struct{ keys follow.Value[[]Key] }

// NewKeyRing returns a ring with one key or more.
func NewKeyRing(keys ...Key) (*KeyRing, error) {
	r := new(KeyRing)
	if err := r.Set(keys...); err != nil {
		return nil, err
	}
	return r, nil
}

// Set replaces the keys, for everything that uses the ring, before it returns. A session goes
// on if its peer holds any of them, and otherwise ends with ErrKey. After an error nothing has changed.
func (r *KeyRing) Set(keys ...Key) error {
	if err := checkKeys(keys); err != nil {
		return fmt.Errorf("srcp: %w", err)
	}
	own := make([]Key, len(keys))
	for i, key := range keys {
		own[i] = slices.Clone(key)
	}
	r.keys.Set(own)
	return nil
}

// Format prints a placeholder, whatever the verb.
func (r *KeyRing) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "[srcp key ring]") }

func checkKeys(keys []Key) error {
	if len(keys) == 0 || len(keys) > MaxKeys {
		return fmt.Errorf("there are %d keys, and must be between 1 and %d", len(keys), MaxKeys)
	}
	for _, key := range keys {
		if err := seal.CheckKey(key); err != nil {
			return err
		}
	}
	return nil
}

// ParseKeys reads the text of a key file: one key a line, with any blank lines, and
// comments that start with "#". Errors never quote the text.
func ParseKeys(text string) (keys []Key, err error) {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i, line := range lines {
		// Joining two files may leave a byte order mark in the middle.
		line, _, _ = strings.Cut(strings.TrimPrefix(line, "\ufeff"), "#")
		if strings.TrimSpace(line) == "" {
			continue
		}
		key, err := ParseKey(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		if keys = append(keys, key); len(keys) > MaxKeys {
			return nil, fmt.Errorf("it holds more than %d keys: remove those that are no longer in use", MaxKeys)
		}
	}
	if keys == nil {
		return nil, errors.New(`it holds no key: make one with "srcpcat --new-key"`)
	}
	return keys, nil
}

// ReadKeyFile returns the first key in a key file. To accept all of them, and
// to follow the file's changes, set Config.KeyFile instead.
func ReadKeyFile(name string) (Key, error) {
	text, err := follow.Read(name)
	if err != nil {
		return nil, fmt.Errorf("key file: %w", err)
	}
	keys, err := parseKeyFile([]string{name}, [][]byte{text})
	if err != nil {
		return nil, err
	}
	return keys[0], nil
}

func parseKeyFile(names []string, texts [][]byte) ([]Key, error) {
	keys, err := ParseKeys(string(texts[0]))
	if err != nil {
		return nil, fmt.Errorf("key file %q: %w", names[0], err)
	}
	return keys, nil
}
