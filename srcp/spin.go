package srcp

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/driver/spin"
	"github.com/srcp/srcp/internal/path"
	"github.com/srcp/srcp/internal/protocol/engine"
)

const (
	// freshSpin is how long a caller polls in a fresh spell of traffic. A peer that has
	// not answered by then is asleep, and waiting for it costs more than sleeping too.
	freshSpin = 30 * time.Microsecond
	// yieldInterval is how often a spinning caller offers its core to others,
	// among whom may be the peer.
	yieldInterval = 20 * time.Microsecond
	// goroutineInterval is how often it offers its processor to other goroutines,
	// while they have another. The runtime then wakes a thread, which on a crowded
	// host doubles a round trip.
	goroutineInterval = 100 * time.Microsecond
	// sharedYield is a yield so long that it let something else run.
	sharedYield = 3 * time.Microsecond
	// maxFruitless caps the waits that are slept through after spins that found
	// nothing, at 2^maxFruitless-1.
	maxFruitless = 6
)

// spinning counts the callers that spin, in the whole process. It only rations
// cores, and orders nothing.
var spinning atomic.Int32

// spinner decides whether spinning pays. It belongs to whoever may poll.
type spinner struct {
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
	// goroutinesAt is when other goroutines are next offered the processor.
	goroutinesAt engine.Time
	// eager is set if something ran during a yield in the last spin: the peer or
	// srcpd may share our core.
	eager bool
}

// begin reports whether to spin now. If so, node.spin must follow.
func (s *spinner) begin(now engine.Time) bool {
	if s.skip > 0 {
		s.skip--
		return false
	}
	if !path.Pollable || s.time < 0 || s.crowding.Resting(time.Duration(now)) {
		return false
	}
	if spinning.Add(1) > s.limit {
		spinning.Add(-1)
		return false
	}
	return true
}

// yield offers the core to other goroutines and threads, and returns how long
// they kept it.
func (s *spinner) yield(now engine.Time) time.Duration {
	if now >= s.goroutinesAt || spinning.Load() >= s.limit {
		s.goroutinesAt = now.Add(goroutineInterval)
		runtime.Gosched()
	}
	spin.YieldThread()
	took := clock().Sub(now)
	s.crowding.Yielded(time.Duration(now), took)
	return took
}

// spin polls, without the lock, until s is raised or it is better to sleep. It
// returns the time.
func (n *node) spin(ctx context.Context, now engine.Time, s *signal, raised uint32, g *gate) engine.Time {
	n.polling, n.polledAt = true, now
	n.attend()
	// Nothing can have come yet, so this is the cheapest moment for a system call.
	n.postponeAlarm(now, 2)
	patience := n.spinner.time
	if n.spell.fresh(now) && !n.spinner.insistent {
		patience = freshSpin
	}
	n.mu.Unlock()

	sp, woken := &n.spinner, n.woken.Load()
	interval := yieldInterval
	if sp.eager {
		interval = 0
	}
	sp.goroutinesAt = now.Add(goroutineInterval)
	giveUpAt, yieldAt := now.Add(patience), now.Add(interval)
polling:
	for first, shared := true, false; ; first, now = false, clock() {
		found := n.poll(now)
		if s.raised.Load() != raised {
			sp.fruitless, sp.eager = 0, shared || first && sp.eager
			break
		}
		// A caller that we have woken needs a core more than we do.
		if n.woken.Load() != woken || g.expired(now) || sp.crowding.Resting(time.Duration(now)) || ctx.Err() != nil {
			break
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
			took := sp.yield(now)
			shared, yieldAt = shared || took > sharedYield, now.Add(took+interval)
		}
	}

	spinning.Add(-1)
	n.mu.Lock()
	n.stopPolling(now)
	return now
}
