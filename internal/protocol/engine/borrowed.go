package engine

import (
	"slices"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file takes packets out of memory that the peer can change at any moment.

// leastPlaced is the smallest payload for which saving a copy is worth the checks.
const leastPlaced = 1 << 10

// receiveBorrowed reads each of a packet's bytes once. The next payload in order goes straight to
// the session's buffer, and is summed on the way. It lies beyond what has been received, so nothing
// comes of it unless the packet is accepted.
func (e *Engine) receiveBorrowed(now Time, a *arrival) {
	const head = wire.HeaderSize + wire.DataSize
	shared := a.bytes
	e.copied = slices.Grow(e.copied[:0], len(shared))[:len(shared)]
	a.bytes, a.placed = e.copied, false
	if len(shared) < head+leastPlaced+wire.ChecksumSize || a.header.Type != wire.TypeData || a.header.Keyed {
		copy(a.bytes, shared)
		e.receivePacket(now, a)
		return
	}
	end := len(shared) - wire.ChecksumSize
	copy(a.bytes, shared[:head])
	s := e.find(a.header.Session)
	if s == nil || !s.mayPlace(a) {
		copy(a.bytes[head:], shared[head:])
		e.receivePacket(now, a)
		return
	}
	copy(a.bytes[end:], shared[end:])
	if a.placed = s.in.place(wire.StartChecksum(a.bytes[:head]), shared[head:end]).Ends(a.bytes); a.placed {
		e.receivePacket(now, a)
	} else {
		s.counters.Drops[DropCorrupt]++
	}
	s.in.dropUnaccepted()
}

// mayPlace reports whether a data packet, whose payload is yet to be copied, is the next in order and asks nothing unusual.
func (s *Session) mayPlace(a *arrival) bool {
	r, d := &s.in, &s.engine.incoming
	return s.state == stateOpen && s.addr.Remote == a.Remote && s.addr.Port == a.Port && !s.packer.keyed() && !r.hasHoles() &&
		d.Parse(a.body()) == nil && len(d.Ranges) == 0 && d.Flags&^(wire.More|wire.AckNow) == 0 &&
		d.Position == wire.Low(r.received) && r.received+position(len(d.Payload)) <= r.credit.advertised
}

// place writes payload at the end of what has been received, and adds it to sum.
func (r *receiver) place(sum wire.Checksum, payload []byte) wire.Checksum {
	for at := r.received; len(payload) > 0; {
		room := r.buffer.room(at)
		size := min(len(room), len(payload))
		sum = sum.Snapshot(room, payload[:size])
		at, payload = at+position(size), payload[size:]
	}
	return sum
}

// dropUnaccepted frees any pages that place took in vain.
func (r *receiver) dropUnaccepted() { r.buffer.cut(span{r.read, r.highest()}) }
