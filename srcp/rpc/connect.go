package rpc

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/srcp/srcp/srcp"
)

// The pause between a call's tries doubles from minBackoff. The first retry has none, since
// mostly the first try has only found that the session ended long ago.
const minBackoff, maxBackoff = 2 * time.Millisecond, 200 * time.Millisecond

// attempt is one try to connect, for which any number of calls wait.
type attempt struct {
	done chan struct{}
	err  error
}

// retry calls try under the lock, again for as long as that is safe and may help.
func (c *client) retry(ctx context.Context, method string, try func(*conn) error) error {
	if len(method) > maxName {
		return &Error{method, ErrNotRun, fmt.Errorf("a method's name may have %d bytes at most", maxName)}
	}
	var giveUpAt time.Time
	for backoff := time.Duration(0); ; backoff = min(max(2*backoff, minBackoff), maxBackoff) {
		c.mu.Lock()
		to, err := c.connection(ctx)
		if err == nil {
			err = try(to)
		} else {
			err = &Error{method, ErrNotRun, err}
			c.ended.count(callNotRun)
		}
		if c.mu.Unlock(); err == nil || !isRetryable(err) {
			return err
		}
		if backoff == 0 {
			giveUpAt = time.Now().Add(c.config.RetryFor)
		}
		if time.Until(giveUpAt) < backoff {
			return err
		}
		select {
		case <-time.After(backoff/2 + rand.N(backoff/2+1)):
		case <-ctx.Done():
			failed, _ := errors.AsType[*Error](err)
			return &Error{method, ErrNotRun, fmt.Errorf("%w, after: %w", whyEnded(ctx), failed.Cause)}
		}
	}
}

// isRetryable reports whether a call was not run because the server is absent or shutting down.
func isRetryable(err error) bool {
	_, failed := errors.AsType[*srcp.PeerError](err)
	return errors.Is(err, ErrNotRun) && (failed && !errors.Is(err, srcp.ErrKey) && !errors.Is(err, srcp.ErrTLS) || errors.Is(err, ErrShuttingDown))
}

// connection needs the lock, and may release it meanwhile.
func (c *client) connection(ctx context.Context) (*conn, error) {
	for {
		switch {
		case c.closed:
			return nil, ErrClosed
		case ctx.Err() != nil:
			return nil, whyEnded(ctx)
		case c.current != nil:
			return c.current, nil
		case c.attempt == nil:
			// It outlasts a caller that gives up, so that short deadlines cannot keep it from ever succeeding.
			a, turn := &attempt{done: make(chan struct{})}, c.turn
			c.attempt = a
			c.running.Go(func() { c.connect(a, turn) })
		}
		a := c.attempt
		c.mu.Unlock()
		select {
		case <-a.done:
		case <-ctx.Done():
		}
		if c.mu.Lock(); a.err != nil && !c.closed {
			return nil, a.err
		}
	}
}

func (c *client) connect(a *attempt, turn int) {
	defer close(a.done)
	var session srcp.Session
	peers, err := srcp.Resolve(c.ctx, c.address, c.config.Network)
	if err == nil {
		// A server that is shutting down still accepts sessions, so another gets the first turn.
		turn %= len(peers)
		session, err = c.endpoint.Connect(c.ctx, slices.Concat(peers[turn:], peers[:turn])...)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.attempt, a.err = nil, err; err == nil && !c.closed {
		if c.conns[session] == nil {
			c.conns[session] = &conn{side: c, mu: &c.mu, session: session, peer: session.Peer(), calls: map[uint64]*Stream{}}
		}
		c.current = c.conns[session]
	}
	// No call may be reading, and the unread events of failed sessions count against the endpoint's MaxPeers.
	c.readWaiting()
}

// drop ends a session's calls.
func (c *client) drop(to *conn, outcome, cause error) {
	for _, s := range to.calls {
		c.finish(s, &Error{s.method, outcome, cause})
	}
	if delete(c.conns, to.session); c.current == to {
		c.current = nil
	}
}
