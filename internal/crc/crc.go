// Package crc computes CRC-32C, with the results of hash/crc32.
//
// That package takes the last third of an Ethernet frame at a third of its speed, leaves
// the processor's multiplier idle, and cannot copy as it goes. Together these would be
// a quarter of a bulk sender's time.
package crc

import "hash/crc32"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Update returns the checksum of the bytes that gave sum, followed by b. That of no
// bytes is zero.
func Update(sum uint32, b []byte) uint32 { return update(sum, b) }

// Copy is Update for src, which it also copies to the start of dst. The two must
// not overlap, and dst must be long enough.
func Copy(sum uint32, dst, src []byte) uint32 { return copyUpdate(sum, dst[:len(src)], src) }

func portableUpdate(sum uint32, b []byte) uint32 { return crc32.Update(sum, castagnoli, b) }

func portableCopy(sum uint32, dst, src []byte) uint32 {
	copy(dst, src)
	return portableUpdate(sum, src)
}
