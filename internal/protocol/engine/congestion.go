package engine

import (
	"math"
	"time"
)

const (
	// initialWindow is a dozen Ethernet frames, close to TCP's ten.
	initialWindow = 16 << 10
	// minWindow is an eighth of a frame: one packet every eight round trips, so
	// that hundreds of senders can share one shallow queue.
	minWindow = 180
	// harmlessDelay separates congestion from noise. Loss never cuts the window
	// below what the path delivers in this time, because a path that answers so
	// soon has no queue worth draining.
	harmlessDelay = 300 * time.Microsecond
	// heavyLoss is the share of packets lost beyond which even a short path is
	// taken to be overflowing, and the window may fall to initialWindow.
	heavyLoss = 0.04
	// lossMemory is the number of packets over which that share is averaged.
	lossMemory = 256
	// burstTime is how much of the paced rate may leave at once. Finer timing is
	// beyond a sleeping thread.
	burstTime = 200 * time.Microsecond
)

// congestion is an additive-increase, multiplicative-decrease window, paced,
// which may be smaller than a packet.
type congestion struct {
	window    int
	slowStart bool
	// growth is the fraction of a byte that the window has earned.
	growth float64
	// recovery is the last packet sent before the latest cut. Losses up to it
	// belong to the same event.
	recovery number
	// undo is the state before that cut, restored if all undoLosses turn out to be
	// reordering. Its window is zero if the cut is final.
	undo struct {
		window    int
		slowStart bool
		recovery  number
	}
	undoLosses int
	lossRate   float64
	// sendAt is the pacer's earliest time for the next packet.
	sendAt Time
}

// newCongestion takes the last packet sent. Losses up to that one do not cut the window.
func newCongestion(last number) congestion {
	return congestion{window: initialWindow, slowStart: true, recovery: last}
}

// limit keeps the window within most, unless that is zero.
func (c *congestion) limit(most int) {
	if most > 0 {
		c.window = min(c.window, most)
	}
}

// pauseUntil holds back the next packet.
func (c *congestion) pauseUntil(at Time) { c.sendAt = at }

// room returns how many bytes of packets may be added to inFlight.
func (c *congestion) room(inFlight, packetSize int) int {
	if inFlight == 0 {
		return max(c.window, packetSize)
	}
	return c.window - inFlight
}

// pace charges the pacer for a packet.
func (c *congestion) pace(now Time, size int, rtt time.Duration) {
	if !c.unpaced(size, rtt) {
		c.charge(now, size, rtt)
	}
}

// unpaced reports whether the path answers too soon for pacing to matter.
func (c *congestion) unpaced(size int, rtt time.Duration) bool {
	return rtt <= burstTime && size <= c.window
}

func (c *congestion) charge(now Time, size int, rtt time.Duration) {
	gap := rtt * time.Duration(size) / time.Duration(c.window)
	switch {
	case size > c.window:
		c.sendAt = now.Add(gap)
		return
	case c.slowStart:
		gap /= 2
	default:
		// A little faster than the window, so that the window is what binds.
		gap = gap * 4 / 5
	}
	c.sendAt = max(c.sendAt, now.Add(-burstTime)).Add(gap)
}

// paced returns how many packets, up to most, the pacer lets leave now. It charges nothing.
func (c *congestion) paced(now Time, size int, rtt time.Duration, most int) (packets int) {
	if c.unpaced(size, rtt) && now >= c.sendAt {
		return most
	}
	for pacer := *c; packets < most && now >= pacer.sendAt; packets++ {
		pacer.pace(now, size, rtt)
	}
	return packets
}

// delivered takes one acknowledgement's worth of packets. inFlight is the bytes
// that were out before it.
func (c *congestion) delivered(a *ackOutcome, inFlight, packetSize int) {
	c.lossRate *= max(0, 1-float64(a.packets)/lossMemory)
	if a.newest <= c.recovery || 2*inFlight < c.window {
		return
	}
	if c.slowStart {
		c.window = min(c.window+a.bytes, maxWindow)
		return
	}
	// TCP adds a packet each round trip. Many small windows doing that overflow
	// a shared queue every time, so below fullSpeed packets the step shrinks with
	// the window. Flows still converge, since a larger one meets more losses.
	const fullSpeed, leastStep = 16, 1.0 / 16
	window := float64(max(c.window, packetSize))
	step := float64(packetSize) * min(1, max(leastStep, (window/float64(packetSize)-1)/fullSpeed))
	whole, fraction := math.Modf(c.growth + step*float64(a.bytes)/window)
	c.window, c.growth = min(c.window+int(whole), maxWindow), fraction
}

// lost takes the loss of one packet. last is the last packet sent.
func (c *congestion) lost(n, last number, rtt time.Duration) {
	c.lossRate += (1 - c.lossRate) / lossMemory
	if n > c.recovery {
		floor := int(min(maxWindow, int64(c.window)*int64(harmlessDelay)/int64(max(rtt, 1))))
		if c.lossRate > heavyLoss {
			floor = min(floor, initialWindow)
		}
		c.cut(last, floor)
	}
	c.undoLosses++
}

// marked takes an ECN mark on a packet no later than n.
func (c *congestion) marked(n, last number) {
	if n > c.recovery {
		c.cut(last, 0)
		c.undo.window = 0
	}
}

// cut takes three tenths off the window, as CUBIC does, but stops at floor.
func (c *congestion) cut(last number, floor int) {
	c.undo.window, c.undo.slowStart, c.undo.recovery, c.undoLosses = c.window, c.slowStart, c.recovery, 0
	c.recovery, c.slowStart = last, false
	c.window = min(c.window, max(c.window*7/10, floor, minWindow))
}

// found undoes a call of lost, for a packet that was only reordered. last is what that call was given.
func (c *congestion) found(last number) {
	c.lossRate = max(0, c.lossRate-1.0/lossMemory)
	if last < c.recovery {
		return // It belongs to an earlier cut.
	}
	if c.undoLosses--; c.undoLosses == 0 && c.undo.window > 0 {
		c.window, c.slowStart, c.recovery = max(c.window, c.undo.window), c.undo.slowStart, c.undo.recovery
		c.undo.window = 0
	}
}
