package ipc

import (
	"net/netip"

	"github.com/srcp/srcp/ring"
)

// Descriptor is a ring's entry. The packet is in the slot of the same index.
type Descriptor struct {
	// IPv4 addresses are mapped.
	Local, Remote [16]byte
	Link          uint32
	// Port is the peer's.
	Port   uint16
	Length uint16
	// Congested is 1 for a received packet with the ECN mark.
	Congested uint32
	// LocalPort is the client's. In a packet to send, zero means the port of the Request's socket.
	LocalPort uint16
	_         uint16
}

// Describe returns the descriptor of an empty packet to or from a port at hop.
func Describe(hop Hop, port uint16) Descriptor {
	return Descriptor{Local: hop.Local.As16(), Remote: hop.Remote.As16(), Link: hop.Link, Port: port}
}

// Hop returns the descriptor's addresses.
func (d *Descriptor) Hop() Hop {
	return Hop{netip.AddrFrom16(d.Local).Unmap(), netip.AddrFrom16(d.Remote).Unmap(), d.Link}
}

// slots is a ring's packet memory. Each side counts through it for itself, so
// nothing in shared memory is ever used as an offset.
type slots struct {
	memory     []byte
	size, next int
}

func (s *slots) take() []byte {
	slot := s.memory[s.next:][:s.size:s.size]
	if s.next += s.size; s.next == len(s.memory) {
		s.next = 0
	}
	return slot
}

// Writer is the writing side of a queue of packets, for one goroutine at a time.
type Writer struct {
	*ring.Producer[Descriptor]
	slots slots
}

// Put copies a packet in, or reports false if it or the ring has no room. The
// reader sees it after Publish.
func (w *Writer) Put(d Descriptor, packet []byte) bool {
	d.Length = uint16(len(packet))
	if len(packet) > w.slots.size || !w.Push(d) {
		return false
	}
	copy(w.slots.take(), packet)
	return true
}

// Reader is the reading side of a queue of packets, for one goroutine at a time.
type Reader struct {
	*ring.Consumer[Descriptor]
	slots slots
}

// Next returns the next packet, which is empty if its length is impossible. The
// writer can still change its bytes, so copy them before looking. Release frees
// the slot.
func (r *Reader) Next() (d Descriptor, packet []byte, ok bool) {
	if d, ok = r.Pop(); !ok {
		return d, nil, false
	}
	if slot := r.slots.take(); int(d.Length) <= len(slot) {
		packet = slot[:d.Length]
	}
	return d, packet, true
}
