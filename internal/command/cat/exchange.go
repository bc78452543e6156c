package cat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/srcp/srcp/srcp"
)

const (
	// drainTime is how long what has arrived may take to be written out once the
	// peer has failed. With the time to notice that, it stays under 2 s.
	drainTime = 300 * time.Millisecond
	// abortTime allows a dozen tries at telling the peer of a failure here.
	abortTime = 500 * time.Millisecond
	// closeTime is how long the peer gets to take its receipt. Only its exit
	// status is at stake by then, and the network has seconds to recover.
	closeTime = 5 * time.Second
)

// exchange carries both directions of one connection. A goroutine copies each,
// and may block on a standard file for ever, so a third one makes the decisions.
type exchange struct {
	*command
	conn *srcp.Conn
	in   *inbound
	out  *outbound
	// received gets the end of the inbound copy, and is nil once that is taken.
	received chan error
	// confirmed gets the peer's receipt or the lack of one, and is nil once that is taken.
	confirmed chan error
	// endOutbound half-closes, and leads to a result on confirmed.
	endOutbound func()
}

func newExchange(c *command, conn *srcp.Conn) *exchange {
	return &exchange{
		command: c, conn: conn,
		in: &inbound{conn: conn, keepOutput: c.keepOpen}, out: newOutbound(conn),
		received: make(chan error, 1), confirmed: make(chan error, 1),
	}
}

// run returns nil if each side has written out all that the other sent. It
// closes the connection.
func (x *exchange) run(ctx context.Context) error {
	monitor := newMonitor(x)
	defer monitor.ticker.Stop()

	received, confirmed, fed := x.received, x.confirmed, make(chan error, 1)
	x.endOutbound = sync.OnceFunc(func() { go func() { confirmed <- x.out.end(ctx) }() })
	go func() { received <- x.in.copy() }()
	go func() { fed <- x.input.feed(x.out) }()

	err := x.supervise(ctx, fed, monitor)
	linger := closeTime
	if err == nil {
		_ = x.conn.Close()
	} else {
		linger = abortTime
		_ = x.conn.Abort(explain(err))
	}
	x.out.cut()
	awaitFarewell(ctx, x.conn, linger)
	x.stats = x.conn.Stats()
	monitor.finish(&x.stats, err == nil)
	if errors.Is(err, errIdle) {
		return fmt.Errorf("%v: %w", x.conn.RemoteAddr(), err)
	}
	return err
}

// supervise waits until both directions have ended, or one has failed.
func (x *exchange) supervise(ctx context.Context, fed <-chan error, monitor *monitor) error {
	var (
		done = x.conn.Done()
		// silence and quit are -q, for a listener and for a client.
		silence, quit <-chan time.Time
		quitting      bool
		// sendErr is held back while what has arrived is written out.
		sendErr    error
		drainLimit <-chan time.Time
	)
	for x.received != nil || x.confirmed != nil && sendErr == nil {
		select {
		case err := <-x.received:
			if x.received = nil; err != nil {
				return err
			}
			silence = x.followPeerEnd()
		case <-silence:
			if x.out.cutIfSilent() {
				x.endOutbound()
			}
		case err := <-fed:
			if isStdioError(err) {
				return err
			}
			if sendErr = cmp.Or(sendErr, err); err == nil {
				x.endOutbound()
			}
			if !x.listen {
				quit = x.quitTimer()
			}
		case <-quit:
			quitting = true
		case err := <-x.confirmed:
			x.confirmed, sendErr = nil, cmp.Or(sendErr, err)
		case <-done:
			// Both receipts may be on their way up, so this need not be a failure.
			if done = nil; x.conn.Err() != nil && drainLimit == nil {
				drainLimit = time.After(drainTime)
			}
		case <-drainLimit:
			return cmp.Or(x.conn.Err(), sendErr)
		case now := <-monitor.ticker.C:
			if err := monitor.check(now); err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if sendErr != nil && drainLimit == nil {
			drainLimit = time.After(drainTime)
		}
		if quitting && x.confirmed == nil && sendErr == nil {
			x.in.stop()
		}
	}
	if sendErr != nil {
		return cmp.Or(context.Cause(ctx), sendErr)
	}
	if quitting && x.conn.Stats().ReceiveQueue > 0 {
		return errors.New("-q expired while data was still arriving")
	}
	return nil
}

// followPeerEnd keeps a standard input that may never end from holding the
// connection open. It returns when to give up on a silent one, or nil for never.
func (x *exchange) followPeerEnd() <-chan time.Time {
	switch {
	case x.input.terminal:
		x.endOutbound()
	case x.listen && !x.input.file && x.in.bytes.Load() > 0:
		return x.quitTimer()
	}
	return nil
}

func (x *exchange) quitTimer() <-chan time.Time {
	if x.quitAfter < 0 {
		return nil
	}
	return time.After(x.quitAfter)
}

// awaitFarewell keeps the process alive until the peer has heard how it ended.
func awaitFarewell(ctx context.Context, conn *srcp.Conn, limit time.Duration) {
	interrupted := ctx.Done()
	if ctx.Err() != nil {
		// The peer is to be told of this interruption, so it must not end the wait.
		interrupted = nil
	}
	select {
	case <-conn.Done():
	case <-time.After(limit):
	case <-interrupted:
	}
}

// awaitOutput waits, after run, until nothing more will be written to standard
// output. It reports a failure of that, but not the peer's.
func (x *exchange) awaitOutput(ctx context.Context) error {
	if x.received == nil {
		return nil
	}
	select {
	case err := <-x.received:
		if isStdioError(err) {
			return err
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
