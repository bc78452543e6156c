package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"sync"
	"time"

	"github.com/srcp/srcp/srcp"
)

// Stream is one end of a call, with messages in both directions. One goroutine may send
// while another receives.
type Stream struct {
	conn   *conn
	id     uint64
	method string
	ctx    context.Context
	// cancel is nil if ctx is the caller's own.
	cancel     context.CancelCauseFunc
	maxMessage int

	// These belong to the side's lock. over is set once the call has left conn.calls.
	// err is then why it failed, or nil.
	over bool
	err  error
	in   inbox
	// sent is the cost of our frames, and limit the peer's credit.
	sent, limit    uint64
	reader, writer waiter
	// These are for a server. held is the bytes that count against MaxMemory, and started is set once the call has a handler.
	held    int64
	started bool
	// result is how a server will count the call.
	result result

	// sending guards what follows, and comes before the side's lock.
	sending sync.Mutex
	// unopened is set until a client has sent the first frame, and closed by the last.
	// cut is set in mid-message, and stays so after a send has failed.
	unopened, closed, cut bool

	// lent is what Recv last returned, and taken the cost of the messages that the program still has. They belong to the side's lock.
	lent  []byte
	taken int64
}

// Context ends with the call. A handler's has the client's deadline.
func (s *Stream) Context() context.Context { return s.ctx }

// Peer returns the address of the other end.
func (s *Stream) Peer() netip.AddrPort { return s.conn.peer }

// Session returns the session that carries the call, which knows the other end's identity.
func (s *Stream) Session() srcp.Session { return s.conn.session }

// Err returns why the call has ended early, or nil.
func (s *Stream) Err() error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return s.err
}

// Recv returns the next message, which is valid until the next Recv. It returns io.EOF once
// the client has called CloseSend, or the handler has returned nil.
func (s *Stream) Recv() ([]byte, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.in.recycle(s.lent)
	s.conn.side.account(s, -s.taken)
	s.taken = 0
	var err error
	s.lent, err = s.next()
	return s.lent, err
}

// next is Recv under the lock, for a caller that keeps the message.
func (s *Stream) next() ([]byte, error) {
	defer s.conn.side.waited()
	for s.in.empty() {
		switch {
		case s.err != nil:
			return nil, s.err
		case s.in.ended:
			return nil, io.EOF
		case !s.grant():
			s.wait(&s.reader)
		}
	}
	m := s.in.take()
	s.taken += int64(m.cost)
	s.grant()
	return m.data, nil
}

func (s *Stream) wait(w *waiter) {
	if s.ctx.Err() != nil {
		s.conn.side.abandon(s, whyEnded(s.ctx))
	} else {
		s.conn.side.wait(s.ctx, w)
	}
}

// grant reports whether it has sent credit, and so released the lock.
func (s *Stream) grant() bool {
	limit := s.in.creditDue()
	if limit == 0 || s.over {
		return false
	}
	s.in.limit = limit
	s.conn.side.waited()
	s.conn.mu.Unlock()
	defer s.conn.mu.Lock()
	// If it fails, the call is about to.
	_ = s.conn.send(s.ctx, &frame{kind: kindCredit, id: s.id, limit: limit}, "")
	return true
}

// take handles a frame with data or credit. It needs the lock, and fails as inbox.add does.
func (s *Stream) take(f *frame) error {
	if f.kind == kindCredit {
		s.limit = max(s.limit, f.limit)
		s.writer.wake()
		return nil
	}
	before := s.in.held()
	err := s.in.add(f, s.maxMessage)
	s.conn.side.account(s, int64(s.in.held()-before))
	if !s.in.empty() || s.in.ended || s.in.creditDue() > 0 {
		s.reader.wake()
	}
	return err
}

// end needs the lock.
func (s *Stream) end(err error) {
	s.over, s.err = true, err
	delete(s.conn.calls, s.id)
	s.reader.wake()
	s.writer.wake()
}

var errSendClosed = errors.New("rpc: this direction of the stream has been closed")

// Send sends a copy of msg. It blocks while the other end is not reading. Once the call is
// over it returns io.EOF, and a client's Recv then tells how it went.
func (s *Stream) Send(msg []byte) error { return s.send(msg, true, false) }

// SendAndClose is Send and CloseSend in one packet. For a handler it makes the call succeed,
// whatever the handler then returns.
func (s *Stream) SendAndClose(msg []byte) error { return s.sendLast(msg, true) }

// CloseSend says that no more messages follow. For a handler it is as SendAndClose.
func (s *Stream) CloseSend() error { return s.sendLast(nil, false) }

func (s *Stream) sendLast(msg []byte, isMessage bool) error {
	err := s.send(msg, isMessage, true)
	if err == nil {
		s.conn.side.sentLast(s)
	}
	return err
}

// Close ends the call at once, as cancelling its context does. A client must call it, or
// cancel, unless Recv has returned an error.
func (s *Stream) Close() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.conn.side.abandon(s, ErrClosed)
}

func (s *Stream) send(msg []byte, isMessage, last bool) error {
	if uint64(len(msg)) > math.MaxUint32 {
		return fmt.Errorf("%w: %d bytes", ErrTooLarge, len(msg))
	}
	s.sending.Lock()
	defer s.sending.Unlock()
	if s.closed {
		return errSendClosed
	}
	if s.cut {
		return io.EOF
	}
	if size := int64(len(msg)); size >= largePayload {
		s.hold(size)
		defer s.hold(-size)
	}
	for f := (frame{kind: kindData, id: s.id, begins: isMessage, size: uint32(len(msg))}); ; f.begins = false {
		f.payload = msg[:pieceSize(len(msg))]
		msg = msg[len(f.payload):]
		f.last, s.cut = last && len(msg) == 0, true
		if err := s.sendFrame(&f); err != nil {
			return err
		}
		if s.cut, s.closed = len(msg) > 0, f.last; !s.cut {
			return nil
		}
	}
}

// pieceSize halves the last two pieces of a message. A short end would leave as single packets, which cost more than a batch.
func pieceSize(left int) int {
	if left > maxPayload {
		return min(maxPayload, (left+1)/2)
	}
	return left
}

// hold counts a message that may have to wait for the peer.
func (s *Stream) hold(bytes int64) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.conn.side.account(s, bytes)
}

// sendFrame gives only an unopened call another error than io.EOF.
func (s *Stream) sendFrame(f *frame) error {
	if s.unopened {
		f.kind, s.sent = kindCall, cost(len(f.payload))
		if deadline, ok := s.ctx.Deadline(); ok {
			f.timeout = max(1, time.Until(deadline))
		}
		err := s.conn.send(s.ctx, f, s.method)
		f.kind, s.unopened = kindData, err != nil
		return err
	}
	if !s.awaitCredit(cost(len(f.payload))) || s.conn.send(s.ctx, f, "") != nil {
		return io.EOF
	}
	return nil
}

// awaitCredit reports false if the call is over.
func (s *Stream) awaitCredit(cost uint64) bool {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	for s.sent += cost; s.sent > s.limit && !s.over; {
		s.wait(&s.writer)
	}
	s.conn.side.waited()
	return !s.over
}
