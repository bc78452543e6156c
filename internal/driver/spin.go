package driver

import (
	"runtime"
	"time"

	"github.com/srcp/srcp/internal/driver/spin"
	"github.com/srcp/srcp/internal/protocol/engine"
)

// beginSpin reports whether a caller that waits for s is to poll. If so, spin must follow.
func (d *Driver) beginSpin(now engine.Time, s *Signal) bool {
	switch {
	case d.state == polling:
		// Taking the place of a caller that is off its processor saves a switch to it and back.
		return !s.Patient && d.waking.Load() == 0 && !d.Engine.DeliveredDirectly() && d.vacancy.Swap(0) != 0
	case d.state == stopped, s.Patient && d.busy.fresh(now):
		return false
	}
	return d.spinner.begin(now, d.state == standby)
}

// spinRound is the state of one call of spin.
type spinRound struct {
	// number is what Driver.vacancy holds during a yield.
	number uint64
	// woken and calls are the Driver's counts, as last seen.
	woken, calls uint32
	// interval is the time between two offers of the core to other threads.
	interval                    time.Duration
	giveUpAt, yieldAt, timersAt engine.Time
	// shared is set once another thread has taken up that offer.
	shared bool
}

// spin polls, without the lock, until the wait is over, it is better to sleep, or another
// caller has taken its place. It returns the time.
func (d *Driver) spin(now engine.Time, w *wait) (_ engine.Time, replaced bool) {
	sp := &d.spinner
	d.state, d.polledAt = polling, now
	d.poller.Unwatch()
	// Nothing can have come yet, so this is the cheapest moment for a system call.
	d.postponeAlarm(now, 2)
	d.spins++
	r := spinRound{number: d.spins, woken: d.woken.Load(), calls: d.calls.Load(), interval: yieldInterval, giveUpAt: now.Add(sp.time)}
	if d.busy.fresh(now) && !sp.insistent {
		r.giveUpAt = now.Add(freshSpin)
	}
	if sp.eager {
		r.interval = 0
	}
	r.yieldAt, r.timersAt = now.Add(r.interval), now.Add(timerInterval)
	d.mu.Unlock()

	now, replaced = d.pollUntilDone(now, w, &r)

	if d.mu.Lock(); replaced {
		return d.clock(), true
	}
	spinning.Add(-1)
	d.state, d.polledAt = standby, now
	d.setAlarm(now)
	return now, false
}

func (d *Driver) pollUntilDone(now engine.Time, w *wait, r *spinRound) (_ engine.Time, replaced bool) {
	sp := &d.spinner
	giveWay := sp.shouldGiveWayAtOnce(now)
	for first := true; ; first, now = false, d.clock() {
		if giveWay {
			var outcome yieldOutcome
			sp.alone = 0
			if now, outcome = d.giveWay(now, r); outcome != carryOn {
				return now, outcome == wasReplaced
			}
		}
		found := d.poll(now)
		if w.signalled() {
			sp.fruitless, sp.eager = 0, r.shared || first && sp.eager
			return now, false
		}
		woken := d.woken.Load()
		if giveWay = woken != r.woken; giveWay {
			sp.fruitless, sp.eager = 0, r.shared
			r.woken, r.shared, found = woken, false, true
		}
		switch {
		case w.over(now), !found && (sp.brief || sp.crowding.Resting(time.Duration(now))):
			return now, false
		case found && !w.signal.Patient:
			r.giveUpAt, r.yieldAt = now.Add(sp.time), now.Add(r.interval)
		case now >= r.giveUpAt:
			if !found && !sp.insistent {
				sp.fruitless = min(sp.fruitless+1, maxFruitless)
				sp.skip = 1<<sp.fruitless - 1
			}
			return now, false
		case now >= r.yieldAt && !giveWay:
			if giveWay = now >= r.timersAt && now >= sp.hoggedUntil || sp.shouldGiveWay(now); !giveWay {
				spin.YieldThread()
				took := d.clock().Sub(now)
				sp.crowding.Yielded(time.Duration(now), took)
				r.shared, r.yieldAt = r.shared || took > sharedYield, now.Add(took+r.interval)
			}
		}
	}
}

// yieldOutcome is what a polling caller is to do after other goroutines have had their turn.
type yieldOutcome uint8

const (
	carryOn yieldOutcome = iota
	// makeRoom: goroutines are waiting for another processor. Go moves them to ours only if it is idle.
	makeRoom
	wasReplaced
)

// giveWay lets other goroutines run, and then sends what they have left held.
func (d *Driver) giveWay(start engine.Time, r *spinRound) (now engine.Time, outcome yieldOutcome) {
	sp := &d.spinner
	// A goroutine that yields in its turn, as grpc-go's writer does before each flush, is now behind us.
	for tries := 0; tries == 0 || tries < mostYields && now.Sub(start) < hogTime && sp.shouldGiveWay(now); tries++ {
		d.vacancy.Store(r.number)
		if runtime.Gosched(); !d.vacancy.CompareAndSwap(r.number, 0) {
			return now, wasReplaced
		}
		now = d.clock()
	}
	if d.waking.Load() >= mostWaking {
		return now, makeRoom
	}
	calls := d.calls.Load()
	if now.Sub(start) > hogTime && calls-r.calls <= 2 {
		sp.hoggedUntil = now.Add(hogMemory)
	}
	r.yieldAt, r.timersAt = now.Add(r.interval), now.Add(timerInterval)
	if calls != r.calls {
		// They have sent something, and now wait for the answer.
		d.push()
		r.calls, r.giveUpAt = d.calls.Load(), now.Add(sp.time)
	}
	return now, carryOn
}

// push is for the polling caller, without the lock.
func (d *Driver) push() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.Engine.Push(); d.Engine.Active() {
		d.transmit(d.clock())
	}
}
