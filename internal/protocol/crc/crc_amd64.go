//go:build !purego

package crc

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

// The CRC instruction and the carry-less multiplier each take 8 bytes a cycle, and
// can work at once. So they share every block of 64 bytes:
//
//   - The instruction takes the start. Adding its result to the bytes that follow
//     leaves the same checksum as if the start had been zeros.
//   - The multiplier takes those bytes, and adds what it has folded forward from the
//     blocks before.
//
// No block waits for its neighbour, and memory is read and written in order, which
// lets a copy run at the speed of the caches.

// multiplier is how many bytes of a block the processor can fold at once.
type multiplier uint8

const none, narrow, wide multiplier = 0, 16, 32

var available = func() multiplier {
	switch {
	case !cpu.X86.HasAVX || !cpu.X86.HasSSE42 || !cpu.X86.HasPCLMULQDQ:
		return none
	case cpu.X86.HasAVX2 && hasVPCLMULQDQ():
		return wide
	}
	return narrow
}()

// folds[n] moves each half of 16 bytes forward by 16n bytes. The multiplication supplies a
// factor of x^33 itself, since the bits are reversed.
//
//nolint:unused // The assembly reads it.
var folds = func() (folds [9][2]uint64) {
	powerOfX := func(exponent int) uint64 {
		power := uint64(1) << 31
		for range exponent {
			power = power>>1 ^ crc32.Castagnoli*(power&1)
		}
		return power
	}
	for n := 1; n < len(folds); n++ {
		folds[n] = [2]uint64{powerOfX(128*n + 64 - 33), powerOfX(128*n - 33)}
	}
	return folds
}()

func update(sum uint32, b []byte) uint32 {
	switch available {
	case wide:
		return sumWide(sum, b)
	case narrow:
		return sumNarrow(sum, b)
	}
	return portableUpdate(sum, b)
}

func copyUpdate(sum uint32, dst, src []byte) uint32 {
	switch available {
	case wide:
		return copyWide(sum, dst, src)
	case narrow:
		return copyNarrow(sum, dst, src)
	}
	return portableCopy(sum, dst, src)
}

func snapshot(sum uint32, dst, src []byte) uint32 {
	const turn = 128
	if whole := len(src) &^ (turn - 1); available == wide {
		sum, dst, src = snapshotWide(sum, dst[:whole], src[:whole]), dst[whole:], src[whole:]
	}
	copy(dst, src)
	return update(sum, dst)
}

func fill(packets []byte, size, head int, src []byte) {
	switch available {
	case wide:
		fillWide(packets, size, head, src)
	case narrow:
		fillNarrow(packets, size, head, src)
	default:
		portableFill(packets, size, head, src)
	}
}

// hasVPCLMULQDQ needs AVX2. Package cpu tells only on processors with AVX-512.
func hasVPCLMULQDQ() bool

//go:noescape
func sumWide(sum uint32, b []byte) uint32

//go:noescape
func sumNarrow(sum uint32, b []byte) uint32

//go:noescape
func copyWide(sum uint32, dst, src []byte) uint32

//go:noescape
func copyNarrow(sum uint32, dst, src []byte) uint32

//go:noescape
func fillWide(packets []byte, size, head int, src []byte)

//go:noescape
func fillNarrow(packets []byte, size, head int, src []byte)

// snapshotWide takes only a multiple of 128 bytes, which is one turn of its loop.
//
//go:noescape
func snapshotWide(sum uint32, dst, src []byte) uint32
