package farm

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

const (
	readingInterval = time.Second
	// recovery is the degrees by which a worker must cool after passing a limit.
	recovery = 2.0
)

// monitor reads a worker's sensors, and decides when it pauses.
type monitor struct {
	*Worker
	began time.Time
	// wantsThermostat is set under a schedule that has one. It orders nothing.
	wantsThermostat atomic.Bool
	// These belong to whoever calls update.
	thermostat schedule.Thermostat
	tooHot     bool

	mu      sync.Mutex
	current status
	// changed is closed when current is replaced.
	changed chan struct{}
}

func newMonitor(config *Worker) *monitor {
	m := &monitor{Worker: config, began: time.Now(), changed: make(chan struct{})}
	m.update()
	return m
}

func (m *monitor) useThermostat(use bool) { m.wantsThermostat.Store(use) }

func (m *monitor) watch(ctx context.Context) {
	tick := time.NewTicker(readingInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			m.update()
		case <-ctx.Done():
			return
		}
	}
}

func (m *monitor) update() {
	s, reason := m.evaluate(time.Since(m.began), sysfs{m.Sysfs}.read())
	old, _ := m.status()
	if s.Condition == old.Condition {
		return
	}
	// The owner hears of a pause once it holds, and of its end before work goes on.
	switch {
	case m.OnPause == nil || s.Condition.Paused == old.Condition.Paused:
	case s.Condition.Paused:
		defer m.OnPause(reason)
	default:
		m.OnPause("")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.changed)
	m.current, m.changed = s, make(chan struct{})
}

// evaluate also returns the reason for a pause.
func (m *monitor) evaluate(now time.Duration, r reading) (s status, reason string) {
	c := &s.Condition
	part, limit := "processor", m.MaxCPUCelsius
	if s.Celsius = r.cpu; math.IsNaN(r.cpu) || m.MaxBatteryCelsius-r.battery < limit-r.cpu {
		part, limit, s.Celsius = "battery", m.MaxBatteryCelsius, r.battery
	}
	if c.HasSensor = !math.IsNaN(s.Celsius); c.HasSensor {
		c.Headroom = limit - s.Celsius
	}
	if floor := float64(max(m.MinCharge, 0)); !math.IsNaN(r.charge) {
		c.OnBattery, c.Charge = true, (r.charge-floor)/max(100-floor, 1)
	}
	m.tooHot = c.HasSensor && (c.Headroom < 0 || m.tooHot && c.Headroom < recovery)
	resting := m.wantsThermostat.Load() && m.thermostat.Rest(now, *c)
	switch {
	case m.tooHot || resting:
		reason = fmt.Sprintf("the %s is at %.1f °C, and its limit is %g", part, s.Celsius, limit)
	case r.overheated:
		reason = "the battery says that it is overheated"
	case r.charge < float64(m.MinCharge):
		reason = fmt.Sprintf("the battery is at %g%%, and its limit is %d", r.charge, m.MinCharge)
	}
	c.Paused = reason != ""
	return s, reason
}

func (m *monitor) status() (status, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current, m.changed
}

// timeoutStep is the most that is counted against a timeout at once. Time during which the whole
// process was stopped so counts for no more than this.
const timeoutStep = 100 * time.Millisecond

// withTimeout is context.WithTimeout for a clock that stands still while the worker is paused.
func (m *monitor) withTimeout(ctx context.Context, limit time.Duration) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for left := limit; left > 0 && m.awaitUnpaused(ctx) == nil; left -= timeoutStep {
			select {
			case <-time.After(min(left, timeoutStep)):
			case <-ctx.Done():
			}
		}
		cancel(fmt.Errorf("timed out after %v", limit))
	}()
	return ctx, func() { cancel(nil) }
}

// awaitUnpaused returns once the worker is not paused, or ctx ends.
func (m *monitor) awaitUnpaused(ctx context.Context) error {
	for s, changed := m.status(); s.Condition.Paused && ctx.Err() == nil; s, changed = m.status() {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
