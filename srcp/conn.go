package srcp

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"

	"github.com/srcp/srcp/internal/engine"
)

// Conn is a reliable stream of bytes in both directions, and a net.Conn. It is
// safe for concurrent use. Errors that the peer causes are of type *PeerError.
type Conn struct {
	deadlines
	session *engine.Session
	remote  netip.AddrPort
	readers signal
	writers streamSignal
	// writeMu keeps the bytes of one Write together. It comes before the node's lock.
	writeMu sync.Mutex
}

var _ net.Conn = (*Conn)(nil)

// streamSignal is a stream's Writers signal, which also tells of its end.
type streamSignal struct {
	signal
	// outcome is raised only by a receipt or a stop, not by every acknowledgement.
	outcome signal
	session *engine.Session
	done    chan struct{}
	closed  bool
}

// Raise implements engine.Signal.
func (s *streamSignal) Raise() {
	s.signal.Raise()
	if s.session.Receipt() || s.session.Stopped() {
		s.outcome.Raise()
	}
	if s.session.Ended() && !s.closed {
		s.closed = true
		close(s.done)
	}
}

// newConn takes over one of the node's users.
func newConn(n *node, s *engine.Session) *Conn {
	c := &Conn{session: s, remote: s.Remote()}
	c.init(n, c.remote)
	c.readers.node, c.writers.node = n, n
	c.writers.outcome.node, c.writers.outcome.patient = n, true
	c.writers.session, c.writers.done = s, make(chan struct{})
	s.Readers, s.Writers = &c.readers, &c.writers
	c.writers.Raise()
	return c
}

// Read implements net.Conn. It returns io.EOF only if the peer ended its stream
// and every byte has been read. After a failure it returns what had arrived,
// and then a *PeerError.
func (c *Conn) Read(buf []byte) (int, error) {
	n, s, ctx := c.node, c.session, context.Background()
	n.mu.Lock()
	defer n.mu.Unlock()
	defer n.advance()
	for {
		if err := c.reading.check(ctx); err != nil || len(buf) == 0 {
			return 0, err
		}
		n.engine.Push()
		switch read := s.Read(buf); {
		case read > 0:
			return read, nil
		case s.AtEnd():
			return 0, io.EOF
		case s.Stopped():
			return 0, stoppedError(s)
		}
		n.await(ctx, &c.readers, &c.reading)
	}
}

// Write implements net.Conn. It returns once a copy of buf is queued.
func (c *Conn) Write(buf []byte) (written int, err error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	n, ctx := c.node, context.Background()
	n.mu.Lock()
	defer n.mu.Unlock()
	// Enough chunks at a time to fill several trains, and few enough that the
	// first leaves early.
	var room [8][]byte
	for err = c.writing.check(ctx); err == nil && written < len(buf); {
		chunks := room[:0]
		for rest := buf[written:]; len(rest) > 0 && len(chunks) < len(room); {
			size := min(len(rest), engine.MaxChunk)
			chunks, rest = append(chunks, rest[:size]), rest[size:]
		}
		var sent int
		sent, err = n.send(ctx, c.session, chunks, &c.writing, true)
		if written = min(len(buf), written+sent*engine.MaxChunk); err == nil && written < len(buf) {
			err = c.writing.check(ctx)
		}
	}
	return written, err
}

// CloseWrite ends the stream that this side sends. The peer reads io.EOF after
// the last byte, and may go on writing.
func (c *Conn) CloseWrite() error {
	return c.do(func() error {
		if f := c.session.Failure(); f != nil {
			return peerError(f)
		}
		c.session.End()
		return nil
	})
}

// Flush waits until the peer's endpoint holds everything written so far, and the
// end of the stream if CloseWrite was called. Call it before the process exits,
// which would otherwise cut short the draining that follows Close.
func (c *Conn) Flush(ctx context.Context) error {
	return c.do(func() error { return c.node.flush(ctx, c.session, &c.waiting) })
}

// SendReceipt tells the peer that this program has dealt with its whole stream,
// without closing. Read must have returned io.EOF.
func (c *Conn) SendReceipt() error {
	return c.do(func() error {
		if !c.session.AtEnd() {
			return opError("write", c.remote, errors.New("a receipt is for a stream that has been read to its end"))
		}
		c.session.SendReceipt()
		return nil
	})
}

// AwaitReceipt waits until the peer's program has dealt with everything written:
// until it calls SendReceipt, or closes with nothing unread.
func (c *Conn) AwaitReceipt(ctx context.Context) error {
	return c.do(func() error {
		for !c.session.Receipt() {
			if c.session.Stopped() && !c.waiting.closed {
				return stoppedError(c.session)
			}
			if err := c.waiting.check(ctx); err != nil {
				return err
			}
			c.node.await(ctx, &c.writers.outcome, &c.waiting)
		}
		return nil
	})
}

// Close ends blocked calls and returns at once. What was written is still
// delivered, for as long as the process lives; Done tells when that is over. If
// received bytes are left unread, the peer's writes fail.
func (c *Conn) Close() error {
	return c.close(c.session.Close)
}

// Abort closes the stream and discards what is queued in both directions. The
// peer's PeerError quotes the first 255 bytes of reason.
func (c *Conn) Abort(reason string) error {
	return c.close(func() { c.session.Abort(clock(), reason) })
}

func (c *Conn) close(end func()) error {
	return c.do(func() error {
		c.closeGates()
		end()
		c.node.release()
		return nil
	})
}

// do runs f under the lock, unless the stream is closed.
func (c *Conn) do(f func() error) error {
	n := c.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.waiting.closed {
		return opError("use", c.remote, net.ErrClosed)
	}
	defer n.advance()
	return f()
}

// Done returns a channel that is closed when nothing more can be sent or arrive:
// either side has closed or aborted and told the other, or the stream has failed.
// Bytes that arrived before may remain to be read.
func (c *Conn) Done() <-chan struct{} { return c.writers.done }

// Err returns the *PeerError with which the stream has failed, or nil.
func (c *Conn) Err() error {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	return peerError(c.session.Failure())
}

// LocalAddr returns this side's address, as a *net.UDPAddr.
func (c *Conn) LocalAddr() net.Addr {
	local := c.node.paths.LocalAddr()
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	if addr := c.session.Addr().Local; addr.IsValid() {
		local = netip.AddrPortFrom(addr, local.Port())
	}
	return net.UDPAddrFromAddrPort(local)
}

// RemoteAddr returns the peer's address, as a *net.UDPAddr.
func (c *Conn) RemoteAddr() net.Addr { return net.UDPAddrFromAddrPort(c.remote) }
