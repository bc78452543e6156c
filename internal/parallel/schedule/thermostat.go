package schedule

import "time"

// Thermostat rests a worker in the middle of a chunk, just short of its limit. A chunk's size
// alone cannot, since one item may be enough to pass it. It runs on the worker, under tatsa.
type Thermostat struct {
	resting bool
	// last is the headroom at the last reading, if there was one.
	last float64
	read bool
	// from is the headroom when the rest began, and best the most since, at bestAt.
	from, best float64
	bestAt     time.Duration
	// noRestUntil follows a rest that cooled nothing.
	noRestUntil time.Duration
}

const (
	// margin is the degrees below its limit at which a worker rests. Any more would waste
	// time, since a device sheds heat fastest when it is hottest.
	margin = 0.3
	// minCooling is the degrees that a rest must gain, so that rests are not too many.
	minCooling = 0.5
	// coolingTime is how long a rest may go without gaining any.
	coolingTime = time.Minute
)

// Rest takes a reading, about one a second, and reports whether to rest until the next.
func (t *Thermostat) Rest(now time.Duration, c Condition) bool {
	if !c.HasSensor {
		*t = Thermostat{}
		return false
	}
	var rise float64
	if t.read {
		rise = max(t.last-c.Headroom, 0)
	}
	t.last, t.read = c.Headroom, true
	switch {
	case !t.resting:
		t.from, t.best, t.bestAt = c.Headroom, c.Headroom, now
		t.resting = c.Headroom-rise <= margin && now >= t.noRestUntil
	case c.Headroom >= max(margin, t.from)+minCooling:
		t.resting = false
	case c.Headroom > t.best:
		t.best, t.bestAt = c.Headroom, now
	case now-t.bestAt >= coolingTime:
		t.resting, t.noRestUntil = false, now+coolingTime
	}
	return t.resting
}
