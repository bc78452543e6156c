package driver

import (
	"cmp"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/driver/spin"
	"github.com/srcp/srcp/internal/protocol/engine"
)

const (
	// freshSpin is how long a caller polls early in a busy period. A peer that has
	// not answered by then is asleep, and waiting for it costs more than sleeping too.
	freshSpin = 30 * time.Microsecond
	// yieldInterval is how often a spinning caller offers its core to other threads,
	// among which may be the peer's.
	yieldInterval = 20 * time.Microsecond
	// timerInterval is how often it enters Go's scheduler anyway, which then runs timers.
	timerInterval = 100 * time.Microsecond
	// sharedYield is a yield so long that it let something else run.
	sharedYield = 3 * time.Microsecond
	// maxFruitless caps the waits that are slept through after spins that found
	// nothing, at 2^maxFruitless-1.
	maxFruitless = 6
	// leastSpinners may spin at once even on one processor, which they take in turns. A
	// proxy needs two: for its listener, and for what it dials.
	leastSpinners = 4
)

// spinning counts the callers that spin, in the whole process. It only rations
// cores, and orders nothing.
var spinning atomic.Int32

// spinner decides whether spinning pays. It belongs to the lock, or in the state polling to whoever polls.
type spinner struct {
	pollable bool
	// time is how long to poll after the last packet. If the user chose it, the
	// spinner is insistent, and does so even when that has not paid.
	time      time.Duration
	insistent bool
	// limit is the most callers that may spin at once.
	limit int32
	// fruitless counts the spins in a row that found nothing, and skip the waits
	// still to sleep through because of them.
	fruitless, skip int
	crowding        spin.Crowding
	// eager is set if something ran during a yield in the last spin: the peer or
	// srcpd may share our core.
	eager bool
	// brief is set while the spin is to last only for as long as packets are waiting.
	brief    bool
	runnable [1]metrics.Sample
}

func newSpinner(config Config) spinner {
	return spinner{
		pollable: config.Pollable, time: cmp.Or(config.SpinTime, spin.Time), insistent: config.SpinTime != 0,
		limit:    int32(max(runtime.GOMAXPROCS(0), leastSpinners)),
		runnable: [1]metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}},
	}
}

// begin reports whether to spin now. If so, Driver.spin must follow. If unwatched is set, a
// brief spin, which ends at the first empty look, may take the place of a whole one.
func (s *spinner) begin(now engine.Time, unwatched bool) bool {
	if !s.pollable || s.time < 0 {
		return false
	}
	s.brief = s.skip > 0 || s.crowding.Resting(time.Duration(now))
	s.skip = max(0, s.skip-1)
	if s.brief = spinning.Add(1) > s.limit || s.brief; s.brief && !unwatched {
		spinning.Add(-1)
		return false
	}
	return true
}

// goroutinesWait reports whether any goroutine is waiting for a processor. One that the caller has
// just woken waits for the caller's own. Yielding without cause would have the runtime
// wake a thread, which on a crowded host doubles a round trip.
func (s *spinner) goroutinesWait() bool {
	metrics.Read(s.runnable[:])
	return s.runnable[0].Value.Uint64() > 0
}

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

// spin polls, without the lock, until the wait is over, it is better to sleep, or another
// caller has taken its place. It returns the time.
func (d *Driver) spin(now engine.Time, w *wait) (_ engine.Time, replaced bool) {
	sp := &d.spinner
	d.state, d.polledAt = polling, now
	d.spins++
	number := d.spins
	d.poller.Unwatch()
	// Nothing can have come yet, so this is the cheapest moment for a system call.
	d.postponeAlarm(now, 2)
	limit := sp.time
	if d.busy.fresh(now) && !sp.insistent {
		limit = freshSpin
	}
	woken, calls := d.woken.Load(), d.calls.Load()
	d.mu.Unlock()

	interval := yieldInterval
	if sp.eager {
		interval = 0
	}
	giveUpAt, yieldAt, timersAt := now.Add(limit), now.Add(interval), now.Add(timerInterval)
	giveWay := sp.goroutinesWait()
polling:
	for first, shared := true, false; ; first, now = false, d.clock() {
		if giveWay {
			d.vacancy.Store(number)
			if runtime.Gosched(); !d.vacancy.CompareAndSwap(number, 0) {
				d.mu.Lock()
				return d.clock(), true
			}
			now, giveWay = d.clock(), false
			yieldAt, timersAt = now.Add(interval), now.Add(timerInterval)
			if d.waking.Load() >= mostWaking && now < giveUpAt {
				giveWay = true
				continue
			}
			if d.calls.Load() != calls {
				// They have sent something, and now wait for the answer.
				d.push()
				calls, giveUpAt = d.calls.Load(), now.Add(sp.time)
			}
		}
		found := d.poll(now)
		if w.signalled() {
			sp.fruitless, sp.eager = 0, shared || first && sp.eager
			break
		}
		if wokenNow := d.woken.Load(); wokenNow != woken {
			sp.fruitless, sp.eager, shared = 0, shared, false
			woken, giveWay, found = wokenNow, true, true
		}
		switch {
		case w.over(now), !found && (sp.brief || sp.crowding.Resting(time.Duration(now))):
			break polling
		case found && w.signal.Patient && now >= giveUpAt:
			break polling
		case found && w.signal.Patient:
		case found:
			giveUpAt, yieldAt = now.Add(sp.time), now.Add(interval)
		case now >= giveUpAt:
			if !sp.insistent {
				sp.fruitless = min(sp.fruitless+1, maxFruitless)
				sp.skip = 1<<sp.fruitless - 1
			}
			break polling
		case now >= yieldAt:
			if giveWay = now >= timersAt || sp.goroutinesWait(); giveWay {
				break
			}
			spin.YieldThread()
			took := d.clock().Sub(now)
			sp.crowding.Yielded(time.Duration(now), took)
			shared, yieldAt = shared || took > sharedYield, now.Add(took+interval)
		}
	}

	spinning.Add(-1)
	d.mu.Lock()
	d.state, d.polledAt = standby, now
	d.setAlarm(now)
	return now, false
}

// push is for the polling caller, without the lock.
func (d *Driver) push() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.Engine.Push(); d.Engine.Active() {
		d.transmit(d.clock())
	}
}
