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
// In version 2 of the journal, the body ends with an inputDigest.
const recordHeaderSize = 12

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// outcome is the results of some items: a part for each, or one for all.
type outcome struct {
	schedule.Range
	parts [][]byte
}

func (o *outcome) wellFormed() bool {
	return o.Len() > 0 && (len(o.parts) == 1 || len(o.parts) == o.Len())
}

func encodeBodyStart(items schedule.Range, parts int) (b []byte) {
	for _, n := range []int{items.From, items.Len(), parts} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}

func encodeBody(o outcome) []byte {
	b := encodeBodyStart(o.Range, len(o.parts))
	for _, part := range o.parts {
		b = append(binary.AppendUvarint(b, uint64(len(part))), part...)
	}
	return b
}

// recordHeader is that of a body with a suffix.
func recordHeader(body, suffix []byte) []byte {
	header := binary.LittleEndian.AppendUint32(nil, uint32(len(body)+len(suffix)))
	header = binary.LittleEndian.AppendUint32(header, crc32.Update(crc32.Checksum(body, castagnoli), castagnoli, suffix))
	return binary.LittleEndian.AppendUint32(header, crc32.Checksum(header, castagnoli))
}

// bodySize returns the length that an intact header at the start of b gives.
func bodySize(b []byte) (size int, ok bool) {
	if len(b) < recordHeaderSize || binary.LittleEndian.Uint32(b[8:]) != crc32.Checksum(b[:8], castagnoli) {
		return 0, false
	}
	claimed := binary.LittleEndian.Uint32(b)
	return int(claimed), claimed <= maxMessage
}

// recordBody returns the body of the record that fills b, or nil if that is damaged.
func recordBody(b []byte) []byte {
	size, ok := bodySize(b)
	if !ok || len(b) != recordHeaderSize+size || binary.LittleEndian.Uint32(b[4:]) != crc32.Checksum(b[recordHeaderSize:], castagnoli) {
		return nil
	}
	return b[recordHeaderSize:]
}

// parseBody returns the outcome that fills b, whose parts point into it.
func parseBody(b []byte) (o outcome, ok bool) {
	ok = true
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
