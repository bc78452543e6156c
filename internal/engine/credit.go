package engine

import "github.com/srcp/srcp/internal/wire"

// creditStep is the least new credit that is worth a packet.
const creditStep = allowance / 4

// memory is what an engine's sessions share, beyond their allowances.
type memory struct {
	// sending is the bytes in all send queues.
	sending int
	// windows is what is left for widening credit, and messages for reserving
	// whole messages. They are apart so that credit given to half-received
	// messages can never keep one from being finished.
	windows, messages int
	// waiting is the sessions that need a reservation, in turn.
	waiting queue[*Session]
	// streaming counts the sessions whose peer has more to send.
	streaming int
}

func newMemory(c Config) memory {
	windows := c.MaxMemory / 4
	return memory{windows: windows, messages: max(c.MaxMemory-windows, c.MaxMessage+wire.MaxRecordSize)}
}

// credit is how far the peer may send.
type credit struct {
	// limit is what the next packet will tell the peer, and advertised what the
	// last one did.
	limit, advertised position
	// reviewAt is how far the application must read before limit is worth raising.
	reviewAt position
	// borrowed is the session's part of memory.windows.
	borrowed int
	// reserved is the message that has its part of memory.messages.
	reserved span
	waiting  bool
	// streaming is set while the peer has more to send, and hungry from then
	// until it yields.
	streaming, hungry bool
}

// noteDemand takes the flags of the peer's newest packet, which ends at end.
func (s *Session) noteDemand(flags wire.Flags, end position) {
	c := &s.credit
	s.setStreaming(flags&wire.More != 0)
	c.hungry = c.hungry || c.streaming
	if flags&wire.Yield != 0 && end == s.in.received {
		c.hungry = false
		c.limit = min(c.limit, end+allowance)
		c.advertised = min(c.advertised, c.limit)
	}
}

func (s *Session) setStreaming(streaming bool) {
	if s.credit.streaming == streaming {
		return
	}
	s.credit.streaming = streaming
	if streaming {
		s.engine.memory.streaming++
	} else {
		s.engine.memory.streaming--
	}
}

// consumed follows the application's reading.
func (s *Session) consumed() {
	c, r := &s.credit, &s.in
	if c.reserved.size() > 0 && r.read >= c.reserved.end {
		s.unreserve()
	}
	if s.state != stateOpen {
		s.borrow(r.parsed)
	} else if r.read >= c.reviewAt || r.read == r.parsed && r.needed > c.limit {
		s.touch()
	}
}

// reviewCredit raises the limit as far as memory allows, and has the peer told
// if it may be waiting.
func (s *Session) reviewCredit(now Time) {
	c, r, m := &s.credit, &s.in, &s.engine.memory
	c.reviewAt = r.read + creditStep
	want := s.covered()
	if c.hungry {
		// A quarter, so that whoever comes later still finds something.
		want += position(min(maxWindow, (c.borrowed+m.windows)/4))
	}
	if r.needed > max(want, c.limit) && r.read == r.parsed && !c.waiting {
		c.waiting = true
		m.waiting.push(s)
		m.grant()
		want = max(want, c.reserved.end)
	}
	if want > r.received+allowance {
		share := s.engine.network.Capacity() / max(1, m.streaming)
		want = min(want, r.received+position(max(allowance, share)))
	}
	c.limit = max(c.limit, want)
	s.borrow(c.limit)

	unused, offered := c.advertised-r.received, c.limit-r.received
	worthwhile := c.limit-c.advertised >= creditStep || c.advertised < r.needed && r.needed <= c.limit
	switch {
	case !worthwhile || 2*unused >= offered:
	case unused == 0:
		// The peer is stopped and asks for nothing, so this must be acknowledged.
		s.life.pingNow = true
	case c.streaming:
		s.acks.dueAt, s.acks.urgent = now, true
	default:
		s.acks.dueAt = min(s.acks.dueAt, now.Add(ackDelay))
	}
}

// covered is the position up to which the session needs no borrowed memory.
func (s *Session) covered() position {
	covered := s.in.read + allowance
	if s.credit.reserved.size() > 0 {
		covered = max(covered, s.credit.reserved.end)
	}
	return covered
}

// borrow settles with the pool for holding bytes up to limit.
func (s *Session) borrow(limit position) {
	borrowed := int(max(0, limit-s.covered()))
	s.engine.memory.windows -= borrowed - s.credit.borrowed
	s.credit.borrowed = borrowed
}

// grant reserves memory for the waiting messages, strictly in turn.
func (m *memory) grant() {
	for m.waiting.len() > 0 {
		s := *m.waiting.at(0)
		c, message := &s.credit, span{s.in.parsed, s.in.needed}
		// The session may have found room in its window meanwhile, or ended.
		if s.state == stateOpen && s.in.read == s.in.parsed && message.end > c.limit && c.reserved.size() == 0 {
			if message.size() > m.messages {
				return
			}
			m.messages -= message.size()
			c.reserved = message
			s.touch()
		}
		c.waiting = false
		m.waiting.pop()
	}
}

func (s *Session) unreserve() {
	m := &s.engine.memory
	m.messages += s.credit.reserved.size()
	s.credit.reserved = span{}
	m.grant()
}

// stopCredit keeps only the memory of messages that are whole.
func (s *Session) stopCredit() {
	s.setStreaming(false)
	if s.credit.waiting || s.credit.reserved.end > s.in.parsed {
		s.unreserve()
	}
	s.borrow(s.in.parsed)
}
