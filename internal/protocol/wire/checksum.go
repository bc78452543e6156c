package wire

import (
	"encoding/binary"

	"github.com/srcp/srcp/internal/protocol/crc"
)

// Checksum is the CRC-32C of a packet's bytes so far.
type Checksum uint32

// StartChecksum takes a packet's first bytes.
func StartChecksum(start []byte) Checksum { return Checksum(crc.Update(0, start)) }

// Copy takes its next bytes from src, and writes them to dst.
func (c Checksum) Copy(dst, src []byte) Checksum { return Checksum(crc.Copy(uint32(c), dst, src)) }

// Snapshot is Copy for a src that may change meanwhile.
func (c Checksum) Snapshot(dst, src []byte) Checksum {
	return Checksum(crc.Snapshot(uint32(c), dst, src))
}

// Put writes the packet's trailer. c must cover all the bytes before that.
func (c Checksum) Put(packet []byte) {
	binary.BigEndian.PutUint32(packet[len(packet)-ChecksumSize:], uint32(c))
}

// Ends reports whether the packet's trailer is c, which must cover all the bytes before that.
func (c Checksum) Ends(packet []byte) bool {
	return binary.BigEndian.Uint32(packet[len(packet)-ChecksumSize:]) == uint32(c)
}

// FillRun completes data packets of size bytes that lie back to back, have no key, and
// start with a DataHead. Their payloads are the start of src.
func FillRun(packets []byte, size int, src []byte) { crc.Fill(packets, size, len(DataHead{}), src) }

// PutChecksum fills in the trailer of a packet that has no key.
func PutChecksum(packet []byte) { StartChecksum(packet[:len(packet)-ChecksumSize]).Put(packet) }

// ChecksumOK reports whether a packet that has no key is intact.
func ChecksumOK(packet []byte) bool {
	return StartChecksum(packet[:len(packet)-ChecksumSize]).Ends(packet)
}
