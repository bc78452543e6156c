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
	// alone counts the spins since one had to give way.
	alone uint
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

// shouldGiveWayAtOnce is shouldGiveWay for the start of a spin. Asking takes a tenth of a round
// trip over shared memory, so a caller that has long been alone mostly leaves it until its first yield.
func (s *spinner) shouldGiveWayAtOnce(now engine.Time) bool {
	const longAlone = 64
	s.alone++
	return (s.alone < longAlone || s.alone%longAlone == 0) && s.shouldGiveWay(now)
}
