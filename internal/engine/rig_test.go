package engine_test

import (
	"bytes"

	"github.com/srcp/srcp/internal/seal"
)

func newKey(fill byte) *seal.Key {
	key, err := seal.NewKey(bytes.Repeat([]byte{fill}, seal.KeySize))
	if err != nil {
		panic(err)
	}
	return key
}
