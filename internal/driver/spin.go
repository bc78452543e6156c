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
	eager    bool
	runnable [1]metrics.Sample
}

func newSpinner(config Config) spinner {
	return spinner{
		pollable: config.Pollable, time: cmp.Or(config.SpinTime, spin.Time), insistent: config.SpinTime != 0,
		limit:    int32(max(runtime.GOMAXPROCS(0), leastSpinners)),
		runnable: [1]metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}},
	}
}

// begin reports whether to spin now. If so, Driver.spin must follow.
func (s *spinner) begin(now engine.Time) bool {
	if s.skip > 0 {
		s.skip--
		return false
	}
	if !s.pollable || s.time < 0 || s.crowding.Resting(time.Duration(now)) {
		return false
	}
	if spinning.Add(1) > s.limit {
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

// spin polls, without the lock, until the wait is over or it is better to sleep. It
// returns the time.
func (d *Driver) spin(now engine.Time, w *wait) engine.Time {
	sp := &d.spinner
	d.state, d.polledAt = polling, now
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
			runtime.Gosched()
			now, giveWay = d.clock(), false
			yieldAt, timersAt = now.Add(interval), now.Add(timerInterval)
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
		if w.over(now) || sp.crowding.Resting(time.Duration(now)) {
			break
		}
		if wokenNow := d.woken.Load(); wokenNow != woken {
			sp.fruitless, sp.eager, shared = 0, shared, false
			woken, giveWay, found = wokenNow, true, true
		}
		switch {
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
	return now
}

// push is for the polling caller, without the lock.
func (d *Driver) push() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.Engine.Push(); d.Engine.Active() {
		d.transmit(d.clock())
	}
}
