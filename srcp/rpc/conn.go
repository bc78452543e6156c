package rpc

import (
	"context"
	"errors"
	"net/netip"
	"sync"

	"github.com/srcp/srcp/srcp"
)

// side is what differs between a client's end of a call and a server's. Each method but sentLast and addBlockedSends needs the side's lock.
type side interface {
	// wait may release the lock until w is woken or ctx ends, and may return sooner.
	wait(ctx context.Context, w *waiter)
	// waited follows the last wait of a call.
	waited()
	// account adds to the bytes that a call holds.
	account(s *Stream, bytes int64)
	// sentLast follows the end of this side's direction.
	sentLast(s *Stream)
	// abandon ends a call early.
	abandon(s *Stream, cause error)
	// addBlockedSends adds to the count of sends that may block.
	addBlockedSends(sends int)
}

// conn is a session, and the calls in it.
type conn struct {
	side    side
	mu      *sync.Mutex
	session srcp.Session
	peer    netip.AddrPort
	calls   map[uint64]*Stream
}

// largePayload is the size from which a frame must have left this host before its call sends
// another. So the session's queue stays short for the small calls that share it.
const largePayload = 16 << 10

var frameBuffers = sync.Pool{New: func() any { return new([maxFrame]byte) }}

// trySend returns srcp.ErrWouldBlock if the session has no room. It may have the lock.
func (c *conn) trySend(f *frame, method string) error {
	buffer, _ := frameBuffers.Get().(*[maxFrame]byte)
	err := c.session.TrySend(f.append(buffer[:0], method))
	frameBuffers.Put(buffer)
	return err
}

// send has sent nothing if it fails. It must not have the lock.
func (c *conn) send(ctx context.Context, f *frame, method string) error {
	err := c.trySend(f, method)
	full := err != nil && errors.Is(err, srcp.ErrWouldBlock)
	if !full && (err != nil || len(f.payload) < largePayload) {
		return err
	}
	c.side.addBlockedSends(1)
	defer c.side.addBlockedSends(-1)
	if full {
		err = c.session.Send(ctx, f.append(nil, method))
	}
	if err == nil && len(f.payload) >= largePayload {
		_ = c.session.AwaitSent(ctx) // The frame is queued, whatever this says.
	}
	return err
}
