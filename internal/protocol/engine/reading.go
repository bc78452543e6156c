package engine

// This file follows the application's reading, which frees memory and earns the peer credit.

// consume frees the bytes below read.
func (s *Session) consume(read position) {
	s.engine.readCursor = readCursor{}
	s.in.free(read)
	s.consumed()
}

// consumed passes on what the application's reading has freed.
func (s *Session) consumed() {
	r, e := &s.in, s.engine
	if reserved := r.credit.reserved; reserved.size() > 0 && r.read >= reserved.end {
		e.memory.release(s)
	}
	if s.peer.oversized.session == s {
		e.reinstate(s.peer)
	}
	if s.state != stateOpen {
		r.borrow(r.parsed)
	} else if r.reviewDue() {
		s.touch()
	}
}

// reviewCredit raises the limit as far as memory allows, and has the peer told
// if it may be waiting.
func (s *Session) reviewCredit(now Time) {
	r, e := &s.in, s.engine
	window, needsReservation := r.startReview()
	if needsReservation {
		e.memory.request(now, s)
	}
	if r.raiseLimit(now, window, e.network); r.announceLimit(now) {
		s.life.ping()
	}
}

// discardUnread gives up what the application has not read, now and from now on.
func (s *Session) discardUnread() {
	if s.in.stopReading(); !s.retired {
		s.consume(s.in.parsed)
		s.retireIfDone()
	}
}

// stopReceiving keeps only the messages that are whole, and their memory.
func (s *Session) stopReceiving() {
	r, c, m := &s.in, &s.in.credit, &s.engine.memory
	r.dropPartial()
	c.stopStreaming()
	if c.reserved.size() > 0 && c.reserved.start >= r.parsed {
		m.release(s)
	} else if c.waiting {
		m.grant()
	}
	r.borrow(r.parsed)
}
