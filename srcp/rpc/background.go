package rpc

import "time"

// backgroundDelay is how long frames may go unread while no call waits for one.
const backgroundDelay = 10 * time.Millisecond

// backgroundReader decides when a goroutine reads in place of the calls. It belongs to the client's lock.
type backgroundReader struct {
	// dependents counts what needs frames to be read even while no call waits: open streams, which must
	// learn of their end, and blocked sends, whose server may have stopped reading until we do.
	dependents int
	// abandonedAt is zero, or the last id when a call was given up. Its frames may come until a later call is answered.
	abandonedAt uint64
	// due is set from when the timer starts until the goroutine has finished.
	due   bool
	timer *time.Timer
}

func (c *client) needsBackgroundRead() bool {
	return (c.dependents > 0 || c.abandonedAt > 0) && !c.reading && len(c.followers) == 0 && len(c.conns) > 0
}

// scheduleBackgroundRead must follow whatever can make needsBackgroundRead true.
func (c *client) scheduleBackgroundRead() {
	if c.due || !c.needsBackgroundRead() {
		return
	}
	if c.due = true; c.timer == nil {
		c.timer = time.AfterFunc(backgroundDelay, c.readInBackground)
	} else {
		c.timer.Reset(backgroundDelay)
	}
}

func (c *client) readInBackground() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.needsBackgroundRead() {
		c.read(c.ctx)
	}
	c.due = false
	c.waited()
}

func (c *client) addBlockedSends(sends int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dependents += sends
	c.scheduleBackgroundRead()
}
