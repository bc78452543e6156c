package wire

import (
	"encoding/binary"
	"math/bits"
)

// Record is the number that starts each item in a session's ordered bytes.
type Record uint64

const (
	// RecordEnd says that no message follows.
	RecordEnd Record = iota
	// RecordReceipt says that the application has dealt with everything up to
	// the other direction's RecordEnd.
	RecordReceipt

	// firstMessage leaves room for more marks, while messages under 120 bytes
	// still cost one byte.
	firstMessage Record = 8
)

const (
	// MaxMessage is the format's limit, which keeps positions unambiguous.
	MaxMessage = 1 << 30
	// MaxShortMessage is the largest message whose Record is one byte.
	MaxShortMessage = 0x7f - int(firstMessage)
	// MaxRecordSize is the longest encoding of a Record.
	MaxRecordSize = binary.MaxVarintLen32
)

// MessageRecord returns the Record that precedes a message of size bytes.
func MessageRecord(size int) Record { return firstMessage + Record(size) }

// MessageSize returns the size of the message that follows r, if one does.
func (r Record) MessageSize() (size int64, ok bool) {
	return int64(r - firstMessage), r >= firstMessage
}

// ShortMessageSize returns the size of the message that follows, if first is the
// whole of its Record.
func ShortMessageSize(first byte) (size int, ok bool) {
	size = int(first) - int(firstMessage)
	return size, uint(size) <= uint(MaxShortMessage)
}

// Size is the length of r's encoding.
func (r Record) Size() int { return (bits.Len64(uint64(r)|1) + 6) / 7 }

// Append adds r to b.
func (r Record) Append(b []byte) []byte { return binary.AppendUvarint(b, uint64(r)) }

// ParseRecord reads the Record at the start of b and returns its encoded size,
// which is zero if b ends too soon to tell.
func ParseRecord(b []byte) (r Record, size int, err error) {
	value, size := binary.Uvarint(b[:min(len(b), MaxRecordSize)])
	r = Record(value)
	if size == 0 && len(b) >= MaxRecordSize || r > RecordReceipt && r < firstMessage {
		return 0, 0, ErrMalformed
	}
	return r, size, nil
}
