package engine

import (
	"time"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file finds memory for received messages that are longer than their window.

const (
	// priorityAge is for how long a message may have priority: enough for the default
	// MaxMessage at 300 Mbit/s. After priorityTurn, another message may take it over.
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
	// That is one new message at a time, so neither slow senders nor many at once can fill it.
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

// request extends the reservation of the message that is arriving on s, or has it wait.
func (m *reassembly) request(now Time, s *Session) {
	c, r := &s.in.credit, &s.in
	if c.askedFor != r.needed {
		c.askedFor, c.askedAt = r.needed, now
	}
	if m.fitsShared(r, m.headroom) || m.takePriority(now, s) {
		step := min(max(r.received-r.parsed, 2*initialCredit), maxWindow)
		m.setReserved(s, span{r.parsed, min(r.needed, r.received+step)}, false)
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
func (r *receiver) unreserved() int { return int(r.needed-r.parsed) - r.credit.reserved.size() }

// fitsShared reports whether the rest of the message would leave so much free, and half
// its own size besides, for smaller ones.
func (m *reassembly) fitsShared(r *receiver, headroom int) bool {
	return r.unreserved()+int(r.needed-r.parsed)/2+headroom <= m.shared
}

func (m *reassembly) takePriority(now Time, s *Session) bool {
	if now.Sub(s.in.credit.askedAt) > priorityAge || !m.fitsShared(&s.in, 0) {
		return false
	}
	if m.priority == nil || m.priority != s && now.Sub(m.prioritySince) > priorityTurn {
		m.priority, m.prioritySince = s, now
	}
	return m.priority == s
}

// setReserved settles with the pools.
func (m *reassembly) setReserved(s *Session, reserved span, isWhole bool) {
	c := &s.in.credit
	switch before := c.reserved.size(); {
	case before == 0:
		c.holder, c.stalls, m.holders = len(m.holders), 0, append(m.holders, s)
	case reserved.size() == 0:
		last := len(m.holders) - 1
		moved := m.holders[last]
		m.holders[c.holder], moved.in.credit.holder = moved, c.holder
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
	return s.state == stateOpen && s.in.read == s.in.parsed && s.in.needed > s.in.credit.limit && s.in.unreserved() > 0
}

// grant reserves whole messages, strictly in turn.
func (m *reassembly) grant() {
	for m.waiting.len() > 0 {
		s := *m.waiting.at(0)
		if s.needsMemory() && s.in.credit.askedFor == s.in.needed {
			message := span{s.in.parsed, s.in.needed}
			if message.size() > m.whole {
				return
			}
			m.setReserved(s, message, true)
			s.touch()
		}
		s.in.credit.waiting = false
		m.waiting.pop()
	}
}

// release ends the reservation of s, and wakes the waiting sessions that now fit.
func (m *reassembly) release(s *Session) {
	m.setReserved(s, span{}, false)
	m.grant()
	for i := range min(m.waiting.len(), wakeBatch) {
		if other := *m.waiting.at(i); other.needsMemory() && (m.fitsShared(&other.in, m.headroom) || m.priority == nil && m.fitsShared(&other.in, 0)) {
			other.touch()
		}
	}
}
