package engine

import (
	"net/netip"

	"github.com/srcp/srcp/internal/packet"
	"github.com/srcp/srcp/internal/wire"
)

// This file is the short way in and out for small messages: one in a burst has some
// 70 ns in all. Each function either does just what the general one would, or
// does nothing.

// queueSmall is Queue for a message that follows another in the same page.
func (s *Session) queueSmall(msg []byte) bool {
	o, e := &s.out, s.engine
	if len(msg) > wire.MaxShortMessage || len(msg) >= len(o.room) || o.queued() >= sendQueue || e.memory.sending >= e.config.MaxMemory {
		return false
	}
	o.room[0] = byte(wire.MessageRecord(len(msg)))
	size := 1 + copy(o.room[1:], msg)
	o.room = o.room[size:]
	o.end += position(size)
	e.memory.sending += size
	o.messages++
	s.counters.MessagesSent++
	return true
}

// Join is Lookup, Queue and SubmitBlind in one.
func (e *Engine) Join(to netip.AddrPort, msg []byte) bool {
	s := e.lastSent
	if s == nil || s.addr.Remote != to || !s.mayJoin() || !s.queueSmall(msg) {
		return false
	}
	e.burst.blind++
	return true
}

// SubmitBlind is Submit for a caller that has not read the clock, when the messages
// can simply join others that are held.
func (s *Session) SubmitBlind() bool {
	if !s.mayJoin() {
		return false
	}
	s.engine.burst.blind++
	return true
}

func (s *Session) mayJoin() bool {
	o, b := &s.out, &s.engine.burst
	return b.blind < b.blindLimit && o.heldUntil != Never && !s.trainIsReady()
}

// passSmall is passRecords for the short messages that are whole in the present page.
func (s *Session) passSmall() {
	r := &s.in
	if r.parsed == r.received || r.ended || s.engine.config.MaxMessage < wire.MaxShortMessage {
		return
	}
	view := r.buffer.view(r.parsed)
	view = view[:min(len(view), int(r.received-r.parsed))]
	var at, count int
	for ; at < len(view); count++ {
		size, short := wire.ShortMessageSize(view[at])
		if !short || at+1+size > len(view) {
			break
		}
		at += 1 + size
	}
	r.parsed += position(at)
	r.complete += int64(count)
	s.counters.MessagesReceived += uint64(count)
}

// Run is the short messages that a message endpoint's only waiting peer has in one
// page. The caller may take the first few, and must then call Finish before any other
// call on the engine.
type Run struct {
	Session *Session
	bytes   []byte
	// used counts bytes, and taken messages.
	used, taken int
}

// Run reports false if the next Delivery might be anything else.
func (e *Engine) Run(r *Run) bool {
	if e.inbox.len() != 1 || len((*e.inbox.at(0)).sessions) != 1 {
		return false
	}
	s := (*e.inbox.at(0)).sessions[0]
	in := &s.in
	if in.announce || in.read == in.parsed {
		return false
	}
	view := in.buffer.view(in.read)
	r.Session, r.bytes, r.used, r.taken = s, view[:min(len(view), int(in.parsed-in.read))], 0, 0
	return true
}

// Take copies the next message to buf, if it is short and fits, and returns its size.
func (r *Run) Take(buf []byte) (size int, ok bool) {
	rest := r.bytes[r.used:]
	if len(rest) == 0 {
		return 0, false
	}
	if size, ok = wire.ShortMessageSize(rest[0]); !ok || size >= len(rest) || size > len(buf) {
		return 0, false
	}
	copy(buf, rest[1:1+size])
	r.used, r.taken = r.used+1+size, r.taken+1
	return size, true
}

// Finish completes the Deliveries of the messages that were taken.
func (r *Run) Finish() {
	s := r.Session
	in := &s.in
	in.taken += int64(r.taken)
	read := in.read + position(r.used)
	// Nothing falls due in the middle of a page, while more is waiting.
	if r.used < len(r.bytes) && read < s.credit.reviewAt && s.credit.reserved.size() == 0 && s.state == stateOpen {
		in.read = read
	} else if r.taken > 0 {
		s.consume(read)
		s.retireIfDone()
	}
}

// SendLone follows Queue. If the message is all that waits and is not part of a
// burst, it puts it on the wire before anything else is done: a round trip then
// waits for none of the bookkeeping. Submit must still follow.
func (s *Session) SendLone(now Time) {
	o, e := &s.out, s.engine
	lone, size := span{o.next, o.end}, s.overhead()+wire.DataSize+int(o.end-o.next)
	switch {
	case s.state != stateOpen || !s.path.direct || s.path.route.Info() != s.path.info:
	case e.Active() || e.burst.length >= burstStart || o.heldUntil != Never || o.lost.len()+len(s.in.ranges) > 0:
	case lone.size() == 0 || size >= s.path.size || o.end > min(o.limit, o.unfilled):
	case now < s.congestion.sendAt || s.congestion.room(s.flight.bytes, s.path.size) < size:
	case s.writeData(now, packet.Direct, lone, s.dataFlags(lone, false, size)):
		e.network.Hasten()
		s.noteData(now, packet.Direct, lone, size)
		s.noteSent(now, lone, false, size)
	}
}
