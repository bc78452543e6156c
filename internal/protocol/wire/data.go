package wire

import "encoding/binary"

const (
	// DataSize is the size of a data packet's fixed fields, after the header.
	DataSize = 25
	// RangeSize is what each Range adds to them.
	RangeSize = 8
	// MaxRanges is the most that an acknowledgement lists. They must fit the
	// smallest packet, with room for data.
	MaxRanges = 48
)

// Flags are a data packet's requests and hints.
type Flags uint8

const (
	// AckNow asks for an acknowledgement at once. Without a payload, it makes
	// the packet a ping.
	AckNow Flags = 1 << iota
	// More says that the sender has further bytes waiting.
	More
	// Stalled says that the sender's last pings went unanswered.
	Stalled
	// Yield gives back the credit that lies beyond the initial credit.
	Yield
	// ManySessions asks the peer not to send idle pings. It counts only without a payload.
	ManySessions
	// SharedMemory asks a peer on the same host for an Offer. It too counts only without a payload.
	SharedMemory
	// Challenge asks the peer to show its keys or its certificate again. It too counts only without a payload.
	Challenge
)

// Range is a run of bytes held beyond a hole, as offsets from Data.Received.
type Range struct{ Start, End uint32 }

// Data is the body of a TypeData packet. All but Flags, Position and Payload
// acknowledge the other direction.
type Data struct {
	Flags Flags
	// Marks counts the packets that arrived marked as congested.
	Marks uint8
	// Delay is the time since Largest arrived, in microseconds.
	Delay uint16
	// Largest is the highest number of a packet that called for an acknowledgement.
	Largest Low
	// Received is the position below which every byte has arrived.
	Received Low
	// Window is how far past Received the other side may send.
	Window uint32
	// Messages counts the whole messages below Received.
	Messages Low
	// Ranges ascend, and neither touch each other nor start at zero.
	Ranges []Range

	Position Low
	Payload  []byte
}

// Append adds the body to b.
func (d *Data) Append(b []byte) []byte {
	b = append(b, byte(d.Flags), byte(len(d.Ranges)), d.Marks)
	b = binary.BigEndian.AppendUint16(b, d.Delay)
	b = binary.BigEndian.AppendUint32(b, uint32(d.Largest))
	b = binary.BigEndian.AppendUint32(b, uint32(d.Received))
	b = binary.BigEndian.AppendUint32(b, d.Window)
	b = binary.BigEndian.AppendUint32(b, uint32(d.Messages))
	b = binary.BigEndian.AppendUint32(b, uint32(d.Position))
	for _, r := range d.Ranges {
		b = binary.BigEndian.AppendUint32(b, r.Start)
		b = binary.BigEndian.AppendUint32(b, r.End)
	}
	return append(b, d.Payload...)
}

// DataHead is the header and body, up to the payload, of data packets that have no
// ranges and differ only in Number and Position.
type DataHead [HeaderSize + DataSize]byte

// Set takes all the other fields.
func (head *DataHead) Set(h *Header, d *Data) {
	h.Put(head[:])
	d.Append(head[HeaderSize:HeaderSize])
}

// Put writes the start of a packet.
func (head *DataHead) Put(packet []byte, number, position Low) {
	*(*DataHead)(packet) = *head
	binary.BigEndian.PutUint32(packet[HeaderSize-4:], uint32(number))
	binary.BigEndian.PutUint32(packet[len(head)-4:], uint32(position))
}

// Parse reads body into d, reusing the memory of d.Ranges.
func (d *Data) Parse(body []byte) error {
	if len(body) < DataSize {
		return ErrMalformed
	}
	ranges, rest := int(body[1]), body[DataSize:]
	if ranges > MaxRanges || len(rest) < ranges*RangeSize {
		return ErrMalformed
	}
	d.Flags, d.Marks = Flags(body[0]), body[2]
	d.Delay = binary.BigEndian.Uint16(body[3:])
	d.Largest = Low(binary.BigEndian.Uint32(body[5:]))
	d.Received = Low(binary.BigEndian.Uint32(body[9:]))
	d.Window = binary.BigEndian.Uint32(body[13:])
	d.Messages = Low(binary.BigEndian.Uint32(body[17:]))
	d.Position = Low(binary.BigEndian.Uint32(body[21:]))
	d.Ranges = d.Ranges[:0]
	var previousEnd uint32
	for range ranges {
		r := Range{binary.BigEndian.Uint32(rest), binary.BigEndian.Uint32(rest[4:])}
		if r.Start <= previousEnd || r.End <= r.Start {
			return ErrMalformed
		}
		d.Ranges, previousEnd, rest = append(d.Ranges, r), r.End, rest[RangeSize:]
	}
	d.Payload = rest
	return nil
}
