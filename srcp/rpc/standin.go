package rpc

import "time"

// standInDelay is how long frames may go unread while no call waits for one.
const standInDelay = 10 * time.Millisecond

// standIn decides when a goroutine reads in place of the calls. It belongs to the client's lock.
type standIn struct {
	// unattended counts the open streams, which must learn of their end, and the blocked sends,
	// whose server may have stopped reading until we do.
	unattended int
	// abandonedAt is zero, or the last id when a call was given up. Its frames may come until a later call is answered.
	abandonedAt uint64
	// due is set from when the timer starts until the goroutine has finished.
	due   bool
	timer *time.Timer
}

func (c *client) needsStandIn() bool {
	return (c.unattended > 0 || c.abandonedAt > 0) && !c.reading && len(c.followers) == 0 && len(c.conns) > 0
}

// arrangeStandIn must follow whatever can make needsStandIn true.
func (c *client) arrangeStandIn() {
	if c.due || !c.needsStandIn() {
		return
	}
	if c.due = true; c.timer == nil {
		c.timer = time.AfterFunc(standInDelay, c.readInstead)
	} else {
		c.timer.Reset(standInDelay)
	}
}

func (c *client) readInstead() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.needsStandIn() {
		c.read(c.ctx)
	}
	c.due = false
	c.waited()
}

func (c *client) expectDelay(sends int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unattended += sends
	c.arrangeStandIn()
}
