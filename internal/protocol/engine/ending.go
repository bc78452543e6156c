package engine

import (
	"container/list"
	"strings"
	"time"

	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// closeLinger bounds the wait for the reply to a status. Nothing of ours is
	// at stake by then; the repeats only spare the peer an error.
	closeLinger = time.Second
	// closeRetry gives about thirty tries in that time.
	closeRetry = 40 * time.Millisecond
)

// ending is how a session stops.
type ending struct {
	// draining is set once the application has closed the session.
	draining bool
	status   wire.Status
	reason   string
	tries    int
	sentAt   Time
	retryAt  Time
	giveUpAt Time

	failure *Failure
	// unreported is the session's place in Engine.failures.
	unreported *list.Element
}

// drain has the session close once all that it has queued is acknowledged.
func (c *ending) drain() { c.draining = true }

// start has a status sent, and repeated until the peer replies.
func (c *ending) start(now Time, status wire.Status, reason string) {
	c.status = status
	c.reason = strings.ToValidUTF8(reason[:min(len(reason), wire.MaxReason)], "")
	c.retryAt, c.giveUpAt = now, now.Add(closeLinger)
}

// exhausted reports whether the status has been repeated for long enough.
func (c *ending) exhausted(now Time) bool { return now >= c.giveUpAt && c.tries >= leastPings }

// deferRetry notes when the retry budget allows the next repeat.
func (c *ending) deferRetry(until Time) { c.retryAt = until }

func (c *ending) sent(now Time, rtt *roundTrip) {
	c.sentAt, c.retryAt = now, now.Add(rtt.backoff(c.tries, closeRetry))
	c.tries++
}

// postpone leaves out of the wait a time for which we did not run.
func (c *ending) postpone(d time.Duration) { c.giveUpAt = c.giveUpAt.Add(d) }

// fail records why the session ends. unreported is its place in Engine.failures, or nil if
// the engine need not report it.
func (c *ending) fail(f *Failure, unreported *list.Element) { c.failure, c.unreported = f, unreported }

// markReported returns that place, once.
func (c *ending) markReported() (unreported *list.Element) {
	unreported, c.unreported = c.unreported, nil
	return unreported
}
