package engine

import (
	"time"

	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// creditStep is the least new credit that is worth a packet.
	creditStep = allowance / 4
	// A sender that has been silent for one or two of these periods is not about to
	// fill the receive rings, and has no share of them.
	sendingPeriod = 50 * time.Millisecond
)

// memory is what an engine's sessions share, beyond their allowances.
type memory struct {
	sendMemory
	// reassembly is apart from windows, so that credit given to half-received
	// messages can never keep one from being finished.
	reassembly
	// windows is what is left for widening credit. The last windowReserve bytes of it
	// are for sessions that are being read.
	windows, windowReserve int
	streaming              senderCount
}

func newMemory(c Config) memory {
	m := memory{sendMemory: newSendMemory(c), windows: c.MaxMemory / 4, windowReserve: c.MaxMemory / 8}
	if c.Kind == wire.Stream {
		// Streams reassemble nothing.
		m.windows, m.windowReserve = c.MaxMemory/2, c.MaxMemory/4
	} else {
		m.reassembly = newReassembly(c.MaxMemory-m.windows, c.MaxMessage)
	}
	return m
}

// senderCount counts the peers that have lately said that they have more to send.
type senderCount struct {
	period            Time
	current, previous int
}

func (c *senderCount) advance(now Time) {
	if period := now / Time(sendingPeriod); period == c.period+1 {
		*c = senderCount{period: period, previous: c.current}
	} else if period > c.period {
		*c = senderCount{period: period}
	}
}

func (c *senderCount) remove(period Time) {
	switch period {
	case c.period:
		c.current--
	case c.period - 1:
		c.previous--
	}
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
	reservation
	// streaming is set while the peer has more to send, and hungry from then
	// until it yields. It last said so in the senderCount's period streamedIn.
	streaming, hungry bool
	streamedIn        Time
}

// noteDemand takes the flags of the peer's newest packet, which ends at end.
func (s *Session) noteDemand(now Time, flags wire.Flags, end position) {
	c := &s.credit
	if s.stopStreaming(); flags&wire.More != 0 {
		count := &s.engine.memory.streaming
		count.advance(now)
		count.current++
		c.streaming, c.hungry, c.streamedIn = true, true, count.period
	}
	if flags&wire.Yield != 0 && end == s.in.received {
		c.hungry = false
		c.limit = min(c.limit, end+allowance)
		c.advertised = min(c.advertised, c.limit)
	}
}

func (s *Session) stopStreaming() {
	if c := &s.credit; c.streaming {
		c.streaming = false
		s.engine.memory.streaming.remove(c.streamedIn)
	}
}

// consumed follows the application's reading.
func (s *Session) consumed() {
	c, r := &s.credit, &s.in
	if c.reserved.size() > 0 && r.read >= c.reserved.end {
		s.unreserve()
	}
	if s.peer.oversized.session == s {
		s.engine.reinstate(s.peer)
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
	window := s.extraWindow()
	want := r.read + allowance + window
	if c.retryAt = 0; r.read == r.parsed && r.needed > max(want, c.limit, c.reserved.end) {
		s.reserve(now)
	}
	if c.reserved.size() > 0 {
		// Only a message that is sure to finish is followed by a window.
		if want = max(want, c.reserved.end); r.read < r.parsed || c.reserved.end >= r.needed {
			want = s.covered() + window
		}
	}
	if want > r.received+allowance {
		m.streaming.advance(now)
		share := s.engine.network.Capacity() / max(1, m.streaming.current+m.streaming.previous)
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

// extraWindow is the credit to give beyond the allowance. It is a fraction of what is
// free, so that whoever comes later still finds something. Credit cannot be taken back,
// so a session gets no more of the reserve than its application has read.
func (s *Session) extraWindow() position {
	c, m := &s.credit, &s.engine.memory
	if !c.hungry {
		return 0
	}
	// A sixty-fourth of the default reserve keeps a LAN busy, and lasts for many.
	const commonShare, reserveShare = 4, 64
	free, read := position(c.borrowed+m.windows), s.in.read-position(s.engine.config.Origin)
	return min(maxWindow, max((free-position(m.windowReserve))/commonShare, min(read, free/reserveShare)))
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

// stopCredit keeps only the memory of messages that are whole.
func (s *Session) stopCredit() {
	s.stopStreaming()
	if c := &s.credit; c.reserved.size() > 0 && c.reserved.start >= s.in.parsed {
		s.unreserve()
	} else if c.waiting {
		s.engine.memory.grant()
	}
	s.borrow(s.in.parsed)
}
