package farm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/srcp/srcp/srcp"
)

const (
	// retryPause is the wait between tries for the coordinator.
	retryPause = 250 * time.Millisecond
	// A try gets firstTry, and twice as long after each silent one, up to longestTry.
	firstTry, longestTry = time.Second, 8 * time.Second
)

// retryableError is a failure after which the coordinator may come back.
type retryableError struct{ error }

// Error leaves out the address, which the caller gives, and the count of lost messages, which no longer matter.
func (a retryableError) Error() string {
	peer, ok := errors.AsType[*srcp.PeerError](a.error)
	if !ok {
		return a.error.Error()
	}
	return cmp.Or(peer.Detail, peer.Err.Error())
}

func (a retryableError) Unwrap() error { return a.error }

// runCore keeps one core at work. It returns why the whole worker should end.
func (c *corePool) runCore(ctx context.Context) error {
	for since, try := time.Now(), firstTry; ; {
		conn, err := c.dial(ctx, try)
		if err == nil {
			var welcomed bool
			if welcomed, err = c.serveStream(ctx, conn); welcomed {
				since, try = time.Now(), firstTry
			}
		} else if errors.Is(err, context.DeadlineExceeded) {
			try, err = min(2*try, longestTry), retryableError{errors.New("there is no answer")}
		}
		if _, retryable := errors.AsType[retryableError](err); !retryable || ctx.Err() != nil {
			return err
		}
		if c.Patience > 0 && time.Since(since) > c.Patience {
			return fmt.Errorf("no coordinator at %s for %v: %w", c.address, c.Patience, err)
		}
		c.noteConnection(err)
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
		}
	}
}

func (c *corePool) noteConnection(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unreachable != (err != nil) && c.OnConnect != nil {
		c.OnConnect(err)
	}
	c.unreachable = err != nil
}

func (c *corePool) dial(ctx context.Context, limit time.Duration) (stream, error) {
	if c.local != nil {
		return c.local.connect(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	conn, err := srcp.Dial(ctx, c.address, network(c.Network))
	_, byPeer := errors.AsType[*srcp.PeerError](err)
	// A pod's name appears only when the pod does.
	_, byName := errors.AsType[*net.DNSError](err)
	switch {
	case errors.Is(err, srcp.ErrKey):
		return nil, fmt.Errorf("give the coordinator and its workers the same key: %w", err)
	case errors.Is(err, srcp.ErrTLS):
		return nil, err
	case byName || byPeer && !errors.Is(err, srcp.ErrNoPath):
		return nil, retryableError{err}
	}
	return conn, err
}
