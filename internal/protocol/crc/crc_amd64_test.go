//go:build !purego

package crc

import "testing"

func TestLesserProcessorsAgreeToo(t *testing.T) {
	best := available
	defer func() { available = best }()
	for _, available = range []multiplier{none, min(narrow, best)} {
		TestEveryLengthAgreesWithTheStandardLibrary(t)
		TestFillGivesEachPacketItsPartAndItsChecksum(t)
	}
}
