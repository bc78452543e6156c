//go:build !purego

package crc

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

var accelerated = cpu.X86.HasSSE42 && cpu.X86.HasPCLMULQDQ

// The CRC instruction takes three cycles, and one can start in each. So the input
// is cut into three streams of whole steps, and a tail.
const (
	step = 16
	// maxSteps covers a jumbo frame.
	maxSteps  = 192
	maxLength = 3 * step * maxSteps
)

// shifts[n] moves a checksum past n steps of zeros: multiply by it without carries,
// and give the product to the CRC instruction. It is x^(128n-33), since those two
// operations multiply by x^33 themselves.
//
//nolint:unused // The assembly reads it.
var shifts = func() (shifts [2*maxSteps + 1]uint32) {
	power, exponent := uint32(1)<<31, 0 // The bits are reversed.
	for n := 1; n < len(shifts); n++ {
		for ; exponent < 8*step*n-33; exponent++ {
			power = power>>1 ^ crc32.Castagnoli*(power&1)
		}
		shifts[n] = power
	}
	return shifts
}()

func update(sum uint32, b []byte) uint32 {
	if !accelerated || len(b) > maxLength {
		return portableUpdate(sum, b)
	}
	return sumStreams(sum, b)
}

func copyUpdate(sum uint32, dst, src []byte) uint32 {
	if !accelerated || len(src) > maxLength {
		return portableCopy(sum, dst, src)
	}
	return copyStreams(sum, dst, src)
}

//go:noescape
func sumStreams(sum uint32, b []byte) uint32

//go:noescape
func copyStreams(sum uint32, dst, src []byte) uint32
