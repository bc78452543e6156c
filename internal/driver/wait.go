package driver

import (
	"context"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// sleeper is a parked caller. All but its channels belong to the Driver's lock.
type sleeper struct {
	signal *Signal
	// listed is set while it is among the signal's sleepers.
	listed bool
	// previous and next are at the same Gate.
	previous, next *sleeper
	// woken is set once alarm has been given its token.
	woken bool
	alarm chan struct{}
	timer *time.Timer
}

// spareSleepers is how many a Driver keeps for the next callers. A sync.Pool would allocate
// whenever a caller woke on another processor.
const spareSleepers = 128

func (d *Driver) newSleeper() *sleeper {
	last := len(d.spare) - 1
	if last < 0 {
		return &sleeper{alarm: make(chan struct{}, 1)}
	}
	s := d.spare[last]
	d.spare[last], d.spare = nil, d.spare[:last]
	return s
}

func (s *sleeper) wake() {
	if s.woken {
		return
	}
	d := s.signal.driver
	if s.woken = true; !s.signal.Patient {
		d.parked--
	}
	d.waking.Add(1)
	d.woken.Add(1)
	s.alarm <- struct{}{}
}

// Await returns when s is raised, g expires or ctx ends, and sometimes sooner. It releases
// the lock meanwhile.
func (d *Driver) Await(ctx context.Context, s *Signal, g *Gate) { d.AwaitMessage(ctx, s, g, nil) }

// AwaitRecurring is Await for a Patient signal that is raised again and again, as it is for
// Accept when clients dial in a loop. If another caller has just stopped polling, it carries on.
func (d *Driver) AwaitRecurring(ctx context.Context, s *Signal, g *Gate) {
	d.await(&wait{ctx, s, s.raised.Load(), g}, true, nil)
}

// AwaitMessage is Await, but if buf is not nil it may also receive a message into it.
// It then returns the message's session and size, and Advance need not follow.
func (d *Driver) AwaitMessage(ctx context.Context, s *Signal, g *Gate, buf []byte) (from *engine.Session, size int) {
	return d.await(&wait{ctx, s, s.raised.Load(), g}, !s.Patient, buf)
}

func (d *Driver) await(w *wait, maySpin bool, buf []byte) (from *engine.Session, size int) {
	now := d.clock()
	// The callers that have been woken may add to what is held, and the last of them sends it.
	if d.waking.Load() == 0 {
		d.Engine.Push()
	}
	if d.Engine.Active() {
		d.transmit(now)
	}
	var replaced bool
	if maySpin && d.beginSpin(now, w.signal) {
		// Those who are asleep may be waiting for what that puts off.
		if d.Engine.Unexpect(); buf != nil && d.parked == 0 {
			d.Engine.Expect(len(buf))
		}
		if now, replaced = d.spin(now, w); !replaced {
			if from, msg := d.Engine.Collect(); from != nil {
				return from, copy(buf, msg)
			}
		} else if d.state == standby && !w.signal.Patient {
			// Its successor has left already, so it is to begin again.
			return nil, 0
		}
	}
	if w.over(now) {
		return nil, 0
	}
	if d.state == dozing || d.state == standby && d.waking.Load() == 0 && !replaced {
		d.sleep(now)
	}
	d.park(now, w)
	return nil, 0
}

// wait is what a blocked call waits for.
type wait struct {
	ctx    context.Context
	signal *Signal
	// raised is the signal's count when the wait began.
	raised uint32
	gate   *Gate
}

func (w *wait) signalled() bool { return w.signal.raised.Load() != w.raised }

func (w *wait) over(now engine.Time) bool {
	return w.signalled() || w.gate.Expired(now) || w.ctx.Err() != nil
}

func (d *Driver) park(now engine.Time, w *wait) {
	// A caller that sleeps between sends is not busy.
	d.calledAt = 0
	d.Engine.Unexpect()
	s := w.signal
	me := d.newSleeper()
	me.signal, me.listed, me.woken, s.sleepers = s, true, false, append(s.sleepers, me)
	if w.gate.add(me); !s.Patient {
		d.parked++
	}
	if d.state == standby {
		d.setAlarm(now)
	}
	deadline := engine.Time(w.gate.deadline.Load())

	d.mu.Unlock()
	woken := me.sleep(w.ctx.Done(), now, deadline)
	d.mu.Lock()

	if !woken {
		me.wake()
		<-me.alarm
	}
	d.waking.Add(-1)
	if w.gate.remove(me); me.listed {
		i := slices.Index(s.sleepers, me)
		s.sleepers = slices.Delete(s.sleepers, i, i+1)
	}
	if me.signal = nil; len(d.spare) < spareSleepers {
		d.spare = append(d.spare, me)
	}
}

// sleep reports whether it took the alarm's token.
func (s *sleeper) sleep(cancelled <-chan struct{}, now, deadline engine.Time) bool {
	var expiry <-chan time.Time
	switch {
	case deadline != 0 && s.timer == nil:
		s.timer = time.NewTimer(deadline.Sub(now))
		fallthrough
	case deadline != 0:
		s.timer.Reset(deadline.Sub(now))
		defer s.timer.Stop()
		expiry = s.timer.C
	case cancelled == nil:
		// This takes half the time of a select.
		<-s.alarm
		return true
	}
	select {
	case <-s.alarm:
		return true
	case <-expiry:
	case <-cancelled:
	}
	return false
}
