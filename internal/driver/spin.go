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
	// A goroutine that keeps the processor for hogTime is computing, and Go has had to preempt it.
	// For hogMemory after that, a caller finishes its spin before it gives way again.
	hogTime, hogMemory = 8 * time.Millisecond, 100 * time.Millisecond
	// mostYields is how often in a row it yields before it looks for packets again.
	mostYields = 3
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
	brief bool
	// hoggedUntil is hogMemory after a yield to a goroutine that kept the processor.
	hoggedUntil engine.Time
	runnable    [1]metrics.Sample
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

// shouldGiveWay reports whether any goroutine is waiting for a processor. One that the caller has
// just woken waits for the caller's own. Yielding without cause would have the runtime
// wake a thread, which on a crowded host doubles a round trip.
func (s *spinner) shouldGiveWay(now engine.Time) bool {
	if now < s.hoggedUntil {
		return false
	}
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
	giveWay := sp.shouldGiveWay(now)
	for first := true; ; first, now = false, d.clock() {
		if giveWay {
			var outcome yieldOutcome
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
