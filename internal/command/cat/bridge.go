package cat

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/srcp/srcp/srcp"
)

const (
	// bridgeBuffer is for each direction of each connection.
	bridgeBuffer = 32 << 10
	// lastBytesTime is how long what the local end has said may take to reach the peer, before a failure follows it.
	lastBytesTime = 2 * time.Second
)

// localEnd is what a stream is joined to: a TCP connection or a command. Read gives io.EOF only for a proper end.
type localEnd interface {
	io.ReadWriter
	// CloseWrite fails with errUnread if what was written is known to have been dropped, or with errCommandFailed.
	CloseWrite() error
	// close follows a proper end of both directions, and reset a failure. Each ends blocked calls.
	close(ctx context.Context)
	reset()
}

var errUnread = errors.New("the command did not read everything")

// localError is a failure of the localEnd.
type localError struct{ error }

func (e localError) Unwrap() error { return e.error }

func isLocal(err error) bool {
	_, ok := errors.AsType[localError](err)
	return ok
}

// bridge copies both ways, and passes on each direction's end and any failure. It closes both ends.
func bridge(ctx context.Context, conn *srcp.Conn, local localEnd) error {
	inbound, outbound := make(chan error, 1), make(chan error, 1)
	var unread bool
	go func() { inbound <- copyFromPeer(local, conn, &unread) }()
	go func() { outbound <- copyToPeer(conn, local) }()
	err := awaitCopies(ctx, conn, inbound, outbound)
	if err == nil {
		err = finish(ctx, conn, unread)
		local.close(ctx)
		return err
	}
	if isLocal(err) {
		limit, cancel := context.WithTimeout(ctx, lastBytesTime)
		_ = conn.Flush(limit) // The peer hears of the failure either way.
		cancel()
	}
	_ = conn.Abort(explain(err))
	local.reset()
	return err
}

// finish closes a stream whose directions have both ended, once the peer has dealt with all that was sent.
// Close alone would prove no delivery.
func finish(ctx context.Context, conn *srcp.Conn, unread bool) (err error) {
	if !unread {
		err = conn.AwaitReceipt(ctx)
	} else if err = conn.Flush(ctx); err == nil {
		// The peer gets no receipt, and may hold back its own until it does.
		limit, cancel := context.WithTimeout(ctx, closeTime)
		defer cancel()
		_ = conn.AwaitReceipt(limit)
		err = errUnread
	}
	if err == nil {
		return conn.Close()
	}
	err = cmp.Or(context.Cause(ctx), err)
	_ = conn.Abort(explain(err))
	return err
}

// awaitCopies returns nil only after it has received from inbound.
func awaitCopies(ctx context.Context, conn *srcp.Conn, inbound, outbound <-chan error) (failure error) {
	// After a failure in one direction, the other gets until drainLimit to pass on what it already has.
	var drainLimit <-chan time.Time
	fail := func(err error) {
		if failure == nil && err != nil {
			failure, drainLimit = err, time.After(lastBytesTime)
		}
	}
	for done := conn.Done(); inbound != nil || outbound != nil; {
		select {
		case err := <-inbound:
			if err != nil && !isLocal(err) {
				return err
			}
			inbound = nil
			fail(err)
		case err := <-outbound:
			if isLocal(err) {
				return err
			}
			outbound = nil
			fail(err)
		case <-done:
			done = nil
			fail(conn.Err())
		case <-drainLimit:
			return failure
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if done == nil && inbound == nil {
			// The peer has closed, and takes nothing more.
			break
		}
	}
	return failure
}

// copyFromPeer sets unread, and does not fail, if the last bytes were dropped: the reply should still arrive whole.
func copyFromPeer(local localEnd, conn *srcp.Conn, unread *bool) error {
	for buffer := make([]byte, bridgeBuffer); ; {
		n, err := conn.Read(buffer)
		if errors.Is(err, io.EOF) {
			// If the local end has gone, the other direction finds out how.
			switch err := local.CloseWrite(); {
			case errors.Is(err, errUnread):
				*unread = true
				return nil
			case errors.Is(err, errCommandFailed):
				return localError{err}
			}
			return conn.SendReceipt()
		} else if err != nil {
			return err
		}
		if _, err := local.Write(buffer[:n]); err != nil {
			return localError{err}
		}
	}
}

func copyToPeer(conn *srcp.Conn, local localEnd) error {
	for buffer := make([]byte, bridgeBuffer); ; {
		n, err := local.Read(buffer)
		if errors.Is(err, io.EOF) {
			return conn.CloseWrite()
		} else if err != nil {
			return localError{err}
		}
		if _, err := conn.Write(buffer[:n]); err != nil {
			return err
		}
	}
}
