package farmsim

import (
	"math"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// BOINC's rule, which every simulated device obeys whatever the schedule.
const (
	Limit      = 40.0  // °C
	Suspension = 300.0 // seconds
)

// sensorStep is the resolution of a battery's thermometer in sysfs.
const sensorStep = 0.1

// Heat is Newton's law of cooling. A device starts at Idle, in °C, and tends to that or to Busy,
// closing the gap by a factor of e every TimeConstant seconds.
type Heat struct{ Idle, Busy, TimeConstant float64 }

type thermometer struct{ celsius, suspendedUntil float64 }

func (h *Heat) start() thermometer {
	if h == nil {
		return thermometer{}
	}
	return thermometer{celsius: h.Idle}
}

func (t *thermometer) warm(h *Heat, seconds float64, busy bool) {
	target := h.Idle
	if busy {
		target = h.Busy
	}
	t.celsius = target + (t.celsius-target)*math.Exp(-seconds/h.TimeConstant)
}

// enforce reports whether it has suspended the device.
func (t *thermometer) enforce(now float64) bool {
	if t.celsius <= Limit || now < t.suspendedUntil {
		return false
	}
	t.suspendedUntil = now + Suspension
	return true
}

func (t *thermometer) read(now float64) schedule.Condition {
	return schedule.Condition{Paused: now < t.suspendedUntil, HasSensor: true, Headroom: Limit - math.Round(t.celsius/sensorStep)*sensorStep}
}
