package driver

import (
	"sync/atomic"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// longAgo is a deadline that has always passed.
const longAgo = -1

// Gate is what can end the waits of some calls: a deadline, and closing. The zero value
// is open. Changing it needs the lock of the Driver whose calls wait at it.
type Gate struct {
	// deadline is zero for none. It is atomic so that a spinning caller can look
	// at it without the lock; closing sets it too.
	deadline atomic.Int64
	closed   bool
	// first heads a list of the callers that sleep at it.
	first *sleeper
}

// Limited reports whether the gate has a deadline, or is closed.
func (g *Gate) Limited() bool { return g.deadline.Load() != 0 }

// Closed reports whether Close has been called.
func (g *Gate) Closed() bool { return g.closed }

// Expired reports whether the deadline has passed, or the gate is closed.
func (g *Gate) Expired(now engine.Time) bool {
	deadline := g.deadline.Load()
	return deadline != 0 && engine.Time(deadline) <= now
}

// SetDeadline applies to waits in progress too. Zero means none.
func (g *Gate) SetDeadline(deadline engine.Time) {
	old := engine.Time(g.deadline.Swap(int64(deadline)))
	// A sleeper whose timer rings early looks again by itself.
	if deadline != 0 && (old == 0 || deadline < old) {
		for s := g.first; s != nil; s = s.next {
			s.wake()
		}
	}
}

// Expire is SetDeadline with a time that has passed.
func (g *Gate) Expire() { g.SetDeadline(longAgo) }

// Close expires the gate for good.
func (g *Gate) Close() {
	g.closed = true
	g.Expire()
}

func (g *Gate) add(s *sleeper) {
	if s.previous, s.next = nil, g.first; s.next != nil {
		s.next.previous = s
	}
	g.first = s
}

func (g *Gate) remove(s *sleeper) {
	if s.previous != nil {
		s.previous.next = s.next
	} else {
		g.first = s.next
	}
	if s.next != nil {
		s.next.previous = s.previous
	}
	s.previous, s.next = nil, nil
}
