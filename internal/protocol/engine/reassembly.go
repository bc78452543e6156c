package engine

import (
	"time"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file finds memory for received messages that are longer than their window.

const (
	// priorityAge is for how long a message may have priority: enough for the largest
	// by default at 300 Mbit/s. After priorityTurn, another message may take it over.
	priorityAge, priorityTurn = 2 * time.Second, 250 * time.Millisecond
	// A blocked message asks again after half its age, but within these limits.
	soonestAsk, latestAsk = 10 * time.Millisecond, 500 * time.Millisecond
	// wakeBatch bounds the blocked messages that one release looks at. The rest ask again.
	wakeBatch = 64
	// While messages wait, the holders of memory are checked stallChecks times in a sixth of
	// PeerTimeout. Counting checks, not time, leaves out our own absence.
	stallChecks = 10
)

// reassembly is two pools. The shared one is given out a step at a time, so a slow sender
// holds at most twice what it has sent. As in the banker's algorithm, a message gets a step
// only if the rest of it would fit too. Messages that are refused queue to be reserved whole
// from the other pool, which takes the largest. So none deadlocks, and none starves.
type reassembly struct {
	// shared and whole are what the pools have left.
	shared, whole int
	// headroom is the part of the shared pool that only the message with priority may use.
	// That is one new message at a time, so neither slow senders nor a crowd can fill it.
	headroom      int
	priority      *Session
	prioritySince Time
	// waiting is the sessions that have been refused a step, in turn.
	waiting queue[*Session]
	holders []*Session
	checkAt Time
}

func newReassembly(shared, maxMessage int) reassembly {
	return reassembly{shared: shared, headroom: shared / 3, whole: maxMessage + wire.MaxRecordSize}
}

// reservation is a session's part in reassembly.
type reservation struct {
	// reserved is the start of a message, or all of it. It is from the shared pool unless
	// isWhole. holder is the session's place in reassembly.holders meanwhile.
	reserved span
	isWhole  bool
	holder   int
	waiting  bool
	// The message that ends at askedFor first asked at askedAt.
	askedFor position
	askedAt  Time
	// retryAt is when to ask again, or zero.
	retryAt Time
	// stalls counts the checks in a row that found the session's progress unchanged.
	stalls   int
	progress position
}

func (r *reservation) deadline() Time {
	if r.retryAt == 0 {
		return Never
	}
	return r.retryAt
}

// reserve extends the reservation of the message that is arriving, or has it wait.
func (s *Session) reserve(now Time) {
	c, r, m := &s.credit, &s.in, &s.engine.memory
	if c.askedFor != r.needed {
		c.askedFor, c.askedAt = r.needed, now
	}
	if s.fitsShared(m.headroom) || s.takePriority(now) {
		step := min(max(r.received-r.parsed, 2*allowance), maxWindow)
		s.setReserved(span{r.parsed, min(r.needed, r.received+step)}, false)
		return
	}
	if !c.waiting {
		c.waiting = true
		m.waiting.push(s)
		m.grant()
	}
	if !c.isWhole {
		c.retryAt = now.Add(min(max(soonestAsk, now.Sub(c.askedAt)/2), latestAsk))
	}
}

// unreserved is how much of the arriving message has no memory yet.
func (s *Session) unreserved() int { return int(s.in.needed-s.in.parsed) - s.credit.reserved.size() }

// fitsShared reports whether the rest of the message would leave so much free, and half
// its own size besides, for smaller ones.
func (s *Session) fitsShared(headroom int) bool {
	return s.unreserved()+int(s.in.needed-s.in.parsed)/2+headroom <= s.engine.memory.shared
}

func (s *Session) takePriority(now Time) bool {
	m := &s.engine.memory
	if now.Sub(s.credit.askedAt) > priorityAge || !s.fitsShared(0) {
		return false
	}
	if m.priority == nil || m.priority != s && now.Sub(m.prioritySince) > priorityTurn {
		m.priority, m.prioritySince = s, now
	}
	return m.priority == s
}

// setReserved settles with the pools.
func (s *Session) setReserved(reserved span, isWhole bool) {
	c, m := &s.credit, &s.engine.memory
	switch before := c.reserved.size(); {
	case before == 0:
		c.holder, c.stalls, m.holders = len(m.holders), 0, append(m.holders, s)
	case reserved.size() == 0:
		last := len(m.holders) - 1
		moved := m.holders[last]
		m.holders[c.holder], moved.credit.holder = moved, c.holder
		m.holders[last], m.holders = nil, m.holders[:last]
	}
	*m.pool(c.isWhole) += c.reserved.size()
	*m.pool(isWhole) -= reserved.size()
	c.reserved, c.isWhole = reserved, isWhole
	if m.priority == s && (isWhole || reserved.size() == 0) {
		m.priority = nil
	}
}

func (m *reassembly) pool(whole bool) *int {
	if whole {
		return &m.whole
	}
	return &m.shared
}

// needsMemory is false for a waiting session that has found room meanwhile, or ended.
func (s *Session) needsMemory() bool {
	return s.state == stateOpen && s.in.read == s.in.parsed && s.in.needed > s.credit.limit && s.unreserved() > 0
}

// grant reserves whole messages, strictly in turn.
func (m *reassembly) grant() {
	for m.waiting.len() > 0 {
		s := *m.waiting.at(0)
		if s.needsMemory() && s.credit.askedFor == s.in.needed {
			message := span{s.in.parsed, s.in.needed}
			if message.size() > m.whole {
				return
			}
			s.setReserved(message, true)
			s.touch()
		}
		s.credit.waiting = false
		m.waiting.pop()
	}
}

func (s *Session) unreserve() {
	m := &s.engine.memory
	s.setReserved(span{}, false)
	m.grant()
	for i := range min(m.waiting.len(), wakeBatch) {
		if other := *m.waiting.at(i); other.needsMemory() && (other.fitsShared(m.headroom) || m.priority == nil && other.fitsShared(0)) {
			other.touch()
		}
	}
}

// evictStalled is the last resort: while messages wait for memory, it ends the sessions
// that hold some and have stopped. Being slow is not enough.
func (e *Engine) evictStalled(now Time) {
	m := &e.memory
	if now < m.checkAt {
		return
	}
	interval := e.config.PeerTimeout / (6 * stallChecks)
	resumed := now.Sub(m.checkAt) > max(interval, latestAsk)*2
	m.checkAt = now.Add(interval)
	var stalled []*Session
	for _, s := range m.holders {
		c, progress := &s.credit, s.in.received+s.in.highest()+s.out.acked
		if c.stalls++; resumed || progress != c.progress || s.stallReason() == "" {
			c.stalls, c.progress = 0, progress
		}
		if c.stalls >= stallChecks {
			stalled = append(stalled, s)
		}
	}
	for _, s := range stalled {
		if reason := s.stallReason(); reason != "" {
			s.evict(now, reason+", while others waited for the receiver's Config.MaxMemory")
		}
	}
}

// stallReason says why a holder's memory is not about to be freed. It is empty if the session
// waits for us, or for an application that is slow to read anyone's messages.
func (s *Session) stallReason() string {
	switch r := &s.in; {
	case s.peer.oversized.session == s:
		return "a message was too long for the receiver's buffer"
	case s.Stopped():
	case s.peer.paused == s && r.read < r.parsed:
		return "replies were not being read"
	case r.read == r.parsed && r.received < s.credit.advertised:
		return "the sender stopped in mid-message"
	}
	return ""
}

// evict fails the session and drops what it has not delivered, which the peer is told. If it
// is too late for that, only a message that was set aside goes, since the reader knows of it.
func (s *Session) evict(now Time, reason string) {
	if s.Stopped() {
		s.peer.discard()
		return
	}
	r := &s.in
	r.complete = r.taken
	s.AbortAndReport(now, reason)
	s.consume(r.parsed)
}

// AbortAndReport is an Abort that the application did not ask for, and must hear of.
func (s *Session) AbortAndReport(now Time, reason string) {
	if s.engine.catchUp(); !s.Stopped() {
		s.setFailure(s.failure(ErrAborted, reason, s.out.confirmed))
		s.startClosing(now, wire.StatusAborted, reason)
	}
}
