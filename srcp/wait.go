package srcp

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// signal wakes the callers that wait for one condition, which they then check
// again. It belongs to its node's lock.
type signal struct {
	node *node
	// raised counts the calls of Raise. It is atomic so that a spinning caller
	// can watch it without the lock.
	raised   atomic.Uint32
	sleepers []*sleeper
	// patient sleepers neither spin nor hurry the background goroutine.
	patient bool
	// line is the sends that wait for room in the signal's session, oldest first, by the
	// tickets that they drew.
	line       []uint64
	lastTicket uint64
}

// sleeper is a parked caller.
type sleeper struct {
	wake  chan struct{}
	timer *time.Timer
}

var sleepers = sync.Pool{New: func() any { return &sleeper{wake: make(chan struct{}, 1)} }}

// Raise implements engine.Signal.
func (s *signal) Raise() {
	s.raised.Add(1)
	if len(s.sleepers) == 0 {
		return
	}
	for _, sleeper := range s.sleepers {
		sleeper.wake <- struct{}{}
	}
	s.node.woken.Add(1)
	s.count(-len(s.sleepers))
	clear(s.sleepers)
	s.sleepers = s.sleepers[:0]
}

func (s *signal) count(sleepers int) {
	if !s.patient {
		s.node.parked += sleepers
	}
}

// join returns a ticket for the end of the line.
func (s *signal) join() uint64 {
	s.lastTicket++
	s.line = append(s.line, s.lastTicket)
	return s.lastTicket
}

func (s *signal) leave(ticket uint64) {
	i := slices.Index(s.line, ticket)
	if s.line = slices.Delete(s.line, i, i+1); i == 0 && len(s.line) > 0 {
		s.Raise()
	}
}

// writersOf returns the session's own signal, which most never need.
func (n *node) writersOf(s *engine.Session) *signal {
	switch writers := s.Writers.(type) {
	case *signal:
		return writers
	case *streamSignal:
		return &writers.signal
	}
	writers := &signal{node: n}
	s.Writers = writers
	return writers
}

// await returns when s is raised, g changes or expires, or ctx ends, and
// sometimes sooner. It releases the lock meanwhile.
func (n *node) await(ctx context.Context, s *signal, g *gate) { n.awaitMessage(ctx, s, g, nil) }

// awaitMessage is await, but if buf is not nil it may also receive a message into it.
// It then returns the message's session and size, and the node need not be advanced.
func (n *node) awaitMessage(ctx context.Context, s *signal, g *gate, buf []byte) (from *engine.Session, size int) {
	raised := s.raised.Load()
	now := clock()
	if n.engine.Push(); n.engine.Active() {
		n.transmit(now)
	}
	if !s.patient && !n.polling && n.spinner.begin(now) {
		// Those who are asleep may be waiting for what that puts off.
		if buf != nil && n.parked == 0 {
			n.engine.Expect(len(buf))
		}
		now = n.spin(ctx, now, s, raised, g)
		if from, msg := n.engine.Collect(); from != nil {
			return from, copy(buf, msg)
		}
	}
	if s.raised.Load() != raised || g.expired(now) || ctx.Err() != nil {
		return nil, 0
	}
	if !n.polling {
		n.watch(now)
	}
	n.park(ctx, now, s, g)
	return nil, 0
}

func (n *node) park(ctx context.Context, now engine.Time, s *signal, g *gate) {
	// A caller that sleeps between sends is not busy.
	n.calledAt = 0
	me, _ := sleepers.Get().(*sleeper)
	s.sleepers = append(s.sleepers, me)
	s.count(1)
	n.engine.Unexpect()
	var expiry <-chan time.Time
	if deadline := engine.Time(g.deadline.Load()); deadline != 0 {
		if me.timer == nil {
			me.timer = time.NewTimer(deadline.Sub(now))
		} else {
			me.timer.Reset(deadline.Sub(now))
		}
		expiry = me.timer.C
	}
	changed := g.changes()

	n.mu.Unlock()
	woken := false
	select {
	case <-me.wake:
		woken = true
	case <-changed:
	case <-expiry:
	case <-ctx.Done():
	}
	n.mu.Lock()

	if expiry != nil {
		me.timer.Stop()
	}
	if !woken {
		if i := slices.Index(s.sleepers, me); i >= 0 {
			s.sleepers = slices.Delete(s.sleepers, i, i+1)
			s.count(-1)
		} else {
			<-me.wake
		}
	}
	sleepers.Put(me)
}
