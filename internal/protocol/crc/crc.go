// Package crc computes CRC-32C, with the results of hash/crc32.
//
// That package takes the last third of an Ethernet frame at a third of its speed, leaves
// the processor's multiplier idle, and cannot copy as it goes. Together these would be
// a quarter of a bulk sender's time.
package crc

import (
	"encoding/binary"
	"hash/crc32"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Update returns the checksum of the bytes that gave sum, followed by b. That of no
// bytes is zero.
func Update(sum uint32, b []byte) uint32 { return update(sum, b) }

// Copy is Update for src, which it also copies to the start of dst. The two must
// not overlap, and dst must be long enough.
func Copy(sum uint32, dst, src []byte) uint32 { return copyUpdate(sum, dst[:len(src)], src) }

// Snapshot is Copy for a src that may change meanwhile. The sum is that of what dst has been given.
func Snapshot(sum uint32, dst, src []byte) uint32 { return snapshot(sum, dst[:len(src)], src) }

// Fill completes packets of size bytes that lie back to back, and have their first head
// bytes. Each gets the next part of src, and ends in its checksum, big-endian. There must
// be at least one, and src must be long enough.
func Fill(packets []byte, size, head int, src []byte) {
	count := len(packets) / size
	_ = packets[:size:len(packets)][head : size-crc32.Size] // The assembly checks nothing.
	fill(packets[:count*size], size, head, src[:count*(size-head-crc32.Size):len(src)])
}

func portableUpdate(sum uint32, b []byte) uint32 { return crc32.Update(sum, castagnoli, b) }

// portableCopy sums the copy, since what hash/crc32 is given cannot stay on the stack.
func portableCopy(sum uint32, dst, src []byte) uint32 {
	copy(dst, src)
	return portableUpdate(sum, dst)
}

func portableFill(packets []byte, size, head int, src []byte) {
	end := size - crc32.Size
	for b := packets; len(b) > 0; b = b[size:] {
		src = src[copy(b[head:end], src):]
		binary.BigEndian.PutUint32(b[end:], portableUpdate(0, b[:end]))
	}
}
