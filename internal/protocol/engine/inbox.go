package engine

import "github.com/srcp/srcp/internal/protocol/wire"

// Event is what a Delivery brings.
type Event uint8

// The events. All but EventMessage need Config.Events.
const (
	EventMessage Event = iota
	EventOpened
	// EventEnded is a session's last Delivery. Its Failure says how it went.
	EventEnded
)

// Delivery is the next thing for the application. It stays the next until it is passed to
// Take, Lend, Detach or SetAside. It is valid only until another call on the engine.
type Delivery struct {
	Session *Session
	Event   Event
	// Size is the message's.
	Size  int
	start position
	// copiedEarly is the part that the reader has.
	copiedEarly span
}

// deliverable wakes the reader, who may have something new.
func (s *Session) deliverable() {
	e, p := s.engine, s.peer
	raise(s.Readers)
	if e.config.Kind == wire.Messages && !p.listed && s.in.hasDelivery() {
		p.listed = true
		e.inbox.push(p)
		raise(e.Readers)
	}
}

// next returns the oldest session with something to deliver, so that a peer's
// messages never overtake its predecessor's.
func (p *peer) next() *Session {
	if p.paused != nil {
		return nil
	}
	for _, s := range p.sessions {
		if s.in.hasDelivery() {
			return s
		}
	}
	return nil
}

// Peek returns the next Delivery of a message endpoint. Peers take turns.
func (e *Engine) Peek() (d Delivery, ok bool) {
	for e.inbox.len() > 0 {
		s := (*e.inbox.at(0)).next()
		switch {
		case s == nil:
			e.inbox.pop().listed = false
			continue
		case s.in.openedEvent:
			return Delivery{Session: s, Event: EventOpened}, true
		case s.in.read == s.in.parsed:
			return Delivery{Session: s, Event: EventEnded}, true
		}
		start, size, _ := s.in.head()
		return Delivery{Session: s, Size: size, start: start}, true
	}
	return d, false
}

// Unread reports whether Peek would find something.
func (e *Engine) Unread() bool {
	_, ok := e.Peek()
	return ok
}

// head describes the record at read, which parse has checked.
func (r *receiver) head() (start position, size int, isMessage bool) {
	record, prefix, _ := r.buffer.record(span{r.read, r.parsed})
	size64, isMessage := record.MessageSize()
	return r.read + position(prefix), int(size64), isMessage
}

// Take completes a Delivery. A message is copied to buf, which must have room.
func (e *Engine) Take(d Delivery, buf []byte) {
	d.Session.in.buffer.read(d.start, buf[:d.Size])
	e.complete(d)
}

func (e *Engine) complete(d Delivery) {
	s := d.Session
	switch d.Event {
	case EventMessage:
		s.in.countTaken()
		s.consume(d.start + position(d.Size))
		e.openReadCursor(s)
	case EventOpened, EventEnded:
		s.in.setEvent(d.Event, false)
	}
	s.retireIfDone()
	if e.inbox.len() > 1 {
		e.inbox.push(e.inbox.pop())
	}
}

// Loan keeps a lent message in place.
type Loan struct{ page *page }

// Lend completes the Delivery of a message without copying it, and returns it
// with the Loan to Repay. If the message does not lie in one piece, ok is false
// and the Delivery stays.
func (e *Engine) Lend(d Delivery) (msg []byte, loan Loan, ok bool) {
	if d.Size == 0 {
		return nil, loan, false
	}
	slot, offset := d.Session.in.buffer.page(d.start)
	if offset+d.Size > pageSize {
		return nil, loan, false
	}
	loan.page = *slot
	loan.page.holders++
	e.complete(d)
	return loan.page.bytes[offset:][:d.Size:d.Size], loan, true
}

// Repay ends a Loan.
func (e *Engine) Repay(loan Loan) { e.pages.release(loan.page) }

// Read copies a stream's next bytes to buf and returns their number.
func (s *Session) Read(buf []byte) int {
	r, n := &s.in, 0
	for r.read < r.parsed && (n < len(buf) || r.taken == r.complete) {
		copied, read := r.copyNext(buf[n:])
		n += copied
		s.consume(read)
	}
	s.retireIfDone()
	return n
}

// AtEnd reports whether a stream has been read up to the end that its peer gave it.
func (s *Session) AtEnd() bool { return s.in.ended && s.in.taken == s.in.complete }

// Receipt reports whether the peer's application has dealt with the whole stream.
func (s *Session) Receipt() bool { return s.in.receipt }
