package frame

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

// slowSum is the ones' complement sum by its definition.
func slowSum(b []byte) uint16 {
	total := 0
	for i, octet := range b {
		total += int(octet) << (8 * (1 - i%2))
		total = total&0xffff + total>>16
	}
	return uint16(total)
}

func TestSumAtEveryLengthAndAlignment(t *testing.T) {
	const size = 300
	random := make([]byte, size)
	source := rand.New(rand.NewPCG(1, 2))
	for i := range random {
		random[i] = byte(source.Uint32())
	}
	for name, data := range map[string][]byte{
		"random":          random,
		"zeros":           make([]byte, size),
		"always carrying": bytes.Repeat([]byte{0xff}, size),
	} {
		for start := range 8 {
			for end := start; end <= size; end++ {
				if got, want := sum(data[start:end]), slowSum(data[start:end]); got != want {
					t.Fatalf("sum of %s[%d:%d] = %#04x, want %#04x", name, start, end, got, want)
				}
			}
		}
	}
}
