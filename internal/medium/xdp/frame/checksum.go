package frame

import (
	"encoding/binary"
	"math/bits"
)

// sum returns the ones' complement sum of b's big-endian 16-bit words, with an
// odd last byte padded by zero.
//
// That sum does not depend on word size, and swapping the bytes of every word
// only swaps those of the result (RFC 1071). So it adds little-endian 64-bit
// words, in runs that compile to chains of add-with-carry, and swaps once.
// A run of more than eight words would spill out of amd64's registers.
func sum(b []byte) uint16 {
	var total, carry uint64
	for ; len(b) >= 64; b = b[64:] {
		total, carry = bits.Add64(total, binary.LittleEndian.Uint64(b), 0)
		total, carry = bits.Add64(total, binary.LittleEndian.Uint64(b[8:]), carry)
		total, carry = bits.Add64(total, binary.LittleEndian.Uint64(b[16:]), carry)
		total, carry = bits.Add64(total, binary.LittleEndian.Uint64(b[24:]), carry)
		total, carry = bits.Add64(total, binary.LittleEndian.Uint64(b[32:]), carry)
		total, carry = bits.Add64(total, binary.LittleEndian.Uint64(b[40:]), carry)
		total, carry = bits.Add64(total, binary.LittleEndian.Uint64(b[48:]), carry)
		total, carry = bits.Add64(total, binary.LittleEndian.Uint64(b[56:]), carry)
		total = add(total, carry)
	}
	for ; len(b) >= 8; b = b[8:] {
		total = add(total, binary.LittleEndian.Uint64(b))
	}
	var tail uint64
	for i, octet := range b {
		tail |= uint64(octet) << (8 * uint(i))
	}
	return bits.ReverseBytes16(fold64(add(total, tail)))
}

// add is ones' complement addition: the carry wraps round.
func add(a, b uint64) uint64 {
	total, carry := bits.Add64(a, b, 0)
	return total + carry
}

// fold32 adds the halves of a sum. Adding a word to its own rotation leaves
// that total, carry included, in the upper half.
func fold32(total uint32) uint16 {
	return uint16((total + bits.RotateLeft32(total, 16)) >> 16)
}

func fold64(total uint64) uint16 {
	return fold32(uint32((total + bits.RotateLeft64(total, 32)) >> 32))
}

// intactIPv4 reports whether an IPv4 header's checksum is right.
func intactIPv4(header *[ipv4Len]byte) bool {
	total := add(binary.LittleEndian.Uint64(header[:]), binary.LittleEndian.Uint64(header[8:]))
	return fold64(add(total, uint64(binary.LittleEndian.Uint32(header[16:])))) == 0xffff
}
