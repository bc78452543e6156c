package farm

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// A journal's record has a header of three little-endian 32-bit numbers: the body's length, the
// body's CRC-32C, and that of the first two. The body is unsigned varints: the first item,
// the number of items and the number of parts, and then each part's length and its bytes.
const recordHeaderSize = 12

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendRecord(b []byte, o outcome) []byte {
	start := len(b)
	b = append(b, make([]byte, recordHeaderSize)...)
	for _, n := range []int{o.From, o.Len(), len(o.parts)} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	for _, part := range o.parts {
		b = append(binary.AppendUvarint(b, uint64(len(part))), part...)
	}
	header, body := b[start:], b[start+recordHeaderSize:]
	binary.LittleEndian.PutUint32(header, uint32(len(body)))
	binary.LittleEndian.PutUint32(header[4:], crc32.Checksum(body, castagnoli))
	binary.LittleEndian.PutUint32(header[8:], crc32.Checksum(header[:8], castagnoli))
	return b
}

// bodySize returns the length that an intact header at the start of b gives.
func bodySize(b []byte) (size int, ok bool) {
	if len(b) < recordHeaderSize || binary.LittleEndian.Uint32(b[8:]) != crc32.Checksum(b[:8], castagnoli) {
		return 0, false
	}
	claimed := binary.LittleEndian.Uint32(b)
	return int(claimed), claimed <= maxMessage
}

// parseRecord returns the record that fills b, whose parts point into it.
func parseRecord(b []byte) (o outcome, ok bool) {
	size, ok := bodySize(b)
	if !ok || len(b) != recordHeaderSize+size || binary.LittleEndian.Uint32(b[4:]) != crc32.Checksum(b[recordHeaderSize:], castagnoli) {
		return o, false
	}
	b = b[recordHeaderSize:]
	number := func(most int) int {
		n, used := binary.Uvarint(b)
		if ok = ok && used > 0 && n <= uint64(most); !ok {
			return 0
		}
		b = b[used:]
		return int(n)
	}
	o.From = number(schedule.MaxItems)
	o.To = o.From + number(maxChunk)
	for range number(min(len(b), maxChunk)) {
		size := number(math.MaxInt32)
		if !ok || size > len(b) {
			return o, false
		}
		o.parts, b = append(o.parts, b[:size:size]), b[size:]
	}
	return o, ok && len(b) == 0 && o.wellFormed()
}
