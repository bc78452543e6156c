package testkit

import (
	"encoding/binary"
	"math/rand/v2"
)

// Noise returns size bytes that look random, and are the same for the same seed.
func Noise(seed, size int) []byte {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], uint64(seed))
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(data)
	return data
}
