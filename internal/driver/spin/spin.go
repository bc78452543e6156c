// Package spin holds the manners of a thread that polls instead of sleeping.
// Times are readings of one monotonic clock.
package spin

import "time"

const (
	// Time is how long to poll after the last packet. It outlasts a round trip to
	// a peer that sleeps, so two sleepers find their way back to spinning.
	Time = 200 * time.Microsecond
	// crowdedYield is a yield so long that the core went to something that keeps it.
	crowdedYield = 250 * time.Microsecond
	// maxRest is the longest that a crowded core stops anyone from spinning.
	maxRest = 500 * time.Millisecond
)

// Crowding notices a core on which yielding costs more than sleeping: the
// scheduler hurries a thread that wakes, but not one that has yielded.
type Crowding struct {
	// rest is how long spinning last stopped, until restUntil.
	rest, restUntil time.Duration
}

// Yielded notes how long a yield took.
func (c *Crowding) Yielded(start, took time.Duration) {
	if took < crowdedYield {
		c.rest /= 2
		return
	}
	c.rest = min(max(took, 4*c.rest), maxRest)
	c.restUntil = start + took + c.rest
}

// Resting reports whether to sleep rather than spin.
func (c *Crowding) Resting(now time.Duration) bool { return now < c.restUntil }
