// Package farmsim runs a schedule on a model of unequal, changing and heat-limited workers,
// in virtual time.
package farmsim

import (
	"math"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// Scenario is a job and its workers. Times are in seconds.
type Scenario struct {
	// Costs is how long each item takes at speed 1.
	Costs []float64
	// Overhead is the time that a worker loses at the start of each chunk.
	Overhead float64
	Devices  []Device
}

// Device is one worker.
type Device struct {
	// Speed becomes LaterSpeed at ChangeAt, unless that is 0.
	Speed, LaterSpeed, ChangeAt float64
	// Heat is nil for a device that never grows warm.
	Heat *Heat
}

func (d *Device) speedAt(now float64) float64 {
	if d.ChangeAt > 0 && now >= d.ChangeAt {
		return d.LaterSpeed
	}
	return d.Speed
}

// Outcome is the result of a run.
type Outcome struct {
	Seconds float64
	Chunks  int
	// Peak is the highest temperature of any device, and Suspensions how often BOINC's rule stopped one.
	Peak        float64
	Suspensions int
}

// pollInterval is how often sensors are read, as in the real farm.
const pollInterval = 1.0

type worker struct {
	*schedule.Worker
	Device
	// Its chunk has work left to do, which starts at startAt.
	work, startAt float64
	thermometer
	thermostat schedule.Thermostat
	resting    bool
}

type run struct {
	*Scenario
	farm    *schedule.Farm
	workers []*worker
	// before is the cost of all items before each.
	before  []float64
	now     float64
	outcome Outcome
}

// Run simulates the job.
func (s *Scenario) Run(plan schedule.Schedule, unit int) Outcome {
	r := run{Scenario: s, before: make([]float64, len(s.Costs)+1)}
	r.farm = schedule.New(schedule.Config{Rule: plan.Rule, Unit: unit, Attempts: 1}, []schedule.Range{{To: len(s.Costs)}})
	for i, cost := range s.Costs {
		r.before[i+1] = r.before[i] + cost
	}
	for _, d := range s.Devices {
		r.workers = append(r.workers, &worker{Worker: r.farm.Join("", d.Speed), Device: d, thermometer: d.Heat.start()})
	}
	for pollAt := 0.0; !r.farm.Done(); r.collect() {
		if r.now >= pollAt {
			pollAt += pollInterval
			r.poll(plan.Thermostat)
		}
		r.assign()
		r.advance(pollAt)
	}
	r.outcome.Seconds = r.now
	return r.outcome
}

func (r *run) clock() time.Duration { return time.Duration(r.now * float64(time.Second)) }

func (r *run) poll(thermostats bool) {
	for _, w := range r.workers {
		if w.Heat == nil {
			continue
		}
		if w.enforce(r.now) {
			r.outcome.Suspensions++
		}
		w.resting = thermostats && w.thermostat.Rest(r.clock(), w.read(r.now))
		r.observe(w)
	}
}

func (r *run) observe(w *worker) {
	if w.Heat != nil {
		w.Condition = w.read(r.now)
		w.Paused = w.Paused || w.resting
	}
}

func (r *run) assign() {
	for _, w := range r.workers {
		if chunk, ok := r.farm.Assign(r.clock(), w.Worker); ok {
			w.work, w.startAt = r.before[chunk.To]-r.before[chunk.From], r.now+r.Overhead
			r.outcome.Chunks++
		}
	}
}

func (w *worker) computing(now float64) bool { return w.Busy() && !w.Paused && now >= w.startAt }

// advance moves to the next event, or to limit.
func (r *run) advance(limit float64) {
	for _, w := range r.workers {
		for _, at := range []float64{w.startAt, w.ChangeAt} {
			if at > r.now {
				limit = min(limit, at)
			}
		}
		if w.computing(r.now) {
			limit = min(limit, r.now+w.work/w.speedAt(r.now))
		}
	}
	for _, w := range r.workers {
		if w.computing(r.now) {
			w.work -= (limit - r.now) * w.speedAt(r.now)
		}
		if w.Heat != nil {
			w.warm(w.Heat, limit-r.now, w.Busy() && !w.Paused)
			r.outcome.Peak = max(r.outcome.Peak, w.celsius)
		}
	}
	r.now = limit
}

func (r *run) collect() {
	const rounding = 1e-7
	for _, w := range r.workers {
		if w.computing(r.now) && w.work <= rounding {
			r.observe(w)
			r.farm.Complete(r.clock(), w.Worker)
		}
	}
	for _, w := range r.workers {
		if w.Unwanted() {
			r.farm.Fail(r.clock(), w.Worker, "")
		}
	}
}

// LowerBound is when the job would end if it could be divided at will, at no cost. It leaves heat out.
func (s *Scenario) LowerBound() float64 {
	var work, now float64
	for _, cost := range s.Costs {
		work += cost
	}
	changes := []float64{math.Inf(1)}
	for _, d := range s.Devices {
		changes = append(changes, d.ChangeAt)
	}
	slices.Sort(changes)
	for _, change := range changes {
		var speed float64
		for _, d := range s.Devices {
			speed += d.speedAt(now)
		}
		step := min(change-now, work/speed)
		now, work = now+step, max(work-step*speed, 0)
	}
	return now
}
