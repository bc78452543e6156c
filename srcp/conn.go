package srcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/srcp/srcp/internal/driver"
	"github.com/srcp/srcp/internal/mux"
	"github.com/srcp/srcp/internal/protocol/engine"
)

// Conn is a reliable stream of bytes in both directions, and a net.Conn. It is
// safe for concurrent use. Its errors are *net.OpErrors that match the errno which
// TCP would give. Those that the peer causes wrap a *PeerError.
type Conn struct {
	deadlines
	session *engine.Session
	port    *mux.Port
	// dialler is nil for a stream that was accepted.
	dialler *dialler
	readers driver.Signal
	writers streamSignal
	lingerer
	keepAlive keepAlive
	// readClosed is set by CloseRead.
	readClosed bool
	// writeMu keeps the bytes of one Write together. It comes before the node's lock.
	writeMu sync.Mutex
}

var _ net.Conn = (*Conn)(nil)

// streamSignal is a stream's Writers signal, which also tells of its end.
type streamSignal struct {
	driver.Signal
	// outcome is raised only by a receipt or a stop, not by every acknowledgement.
	outcome driver.Signal
	session *engine.Session
	done    chan struct{}
	closed  bool
	// draining is set while a dialled stream that has been closed still has its port.
	draining bool
}

// Raise implements engine.Signal.
func (s *streamSignal) Raise() {
	s.Signal.Raise()
	if s.session.Receipt() || s.session.Stopped() {
		s.outcome.Raise()
	}
	if s.session.Ended() && !s.closed {
		s.closed = true
		close(s.done)
		if s.draining {
			draining.Add(-1)
		}
	}
}

// newConn takes over one of the node's users, or one of the dialler's streams.
func newConn(n *node, port *mux.Port, s *engine.Session, d *dialler) *Conn {
	c := &Conn{session: s, port: port, dialler: d, lingerer: lingerer{limit: -1}}
	c.init(n, s.Remote())
	for _, signal := range []*driver.Signal{&c.readers, &c.writers.Signal, &c.writers.outcome} {
		signal.Init(n.Driver)
	}
	c.writers.outcome.Patient = true
	c.writers.session, c.writers.done = s, make(chan struct{})
	s.Readers, s.Writers = &c.readers, &c.writers
	c.writers.Raise()
	return c
}

// Read implements net.Conn. It returns io.EOF only if the peer ended its stream
// and every byte has been read. After a failure it returns what had arrived,
// and then the error.
func (c *Conn) Read(buf []byte) (int, error) {
	n, s, ctx := c.node, c.session, context.Background()
	n.Lock()
	defer n.Unlock()
	defer n.Received()
	for {
		if err := c.reading.check(ctx); err != nil || len(buf) == 0 {
			return 0, c.opError("read", err)
		}
		if c.readClosed {
			return 0, io.EOF
		}
		switch read := s.Read(buf); {
		case read > 0:
			return read, nil
		case s.AtEnd():
			return 0, io.EOF
		case s.Stopped():
			return 0, c.opError("read", stoppedError(s))
		}
		c.blockedReads++
		n.Await(ctx, &c.readers, &c.reading.Gate)
		c.blockedReads--
	}
}

// Write implements net.Conn. It returns once a copy of buf is queued.
func (c *Conn) Write(buf []byte) (written int, err error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	n, ctx := c.node, context.Background()
	n.Lock()
	defer n.Unlock()
	c.blockedWrites++
	// Enough chunks at a time to fill several batches, and few enough that the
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
	c.blockedWrites--
	c.timedOut = errors.Is(err, os.ErrDeadlineExceeded)
	record := classifyTLS(buf)
	if written > 0 {
		c.wrote = record
	}
	// TCP takes one write after the peer has closed, and tls.Conn.Close counts on that.
	if record == tlsAlert && errors.Is(err, ErrPeerClosed) {
		return len(buf), nil
	}
	return written, c.opError("write", err)
}

// CloseWrite ends the stream that this side sends. The peer reads io.EOF after
// the last byte, and may go on writing.
func (c *Conn) CloseWrite() error {
	return c.do("close", func() error {
		c.session.End()
		return peerError(c.session.Failure())
	})
}

// CloseRead makes Read return io.EOF, and discards whatever the peer has sent or will
// send. The peer is not told until Close, and then gets no receipt if anything was discarded.
func (c *Conn) CloseRead() error {
	return c.do("close", func() error {
		c.readClosed = true
		c.session.CloseRead()
		return nil
	})
}

// Flush waits until the peer's endpoint holds everything written so far, and the
// end of the stream if CloseWrite was called.
func (c *Conn) Flush(ctx context.Context) error {
	return c.awaitPeer(ctx, func() error { return c.node.flush(ctx, c.session, &c.waiting, engine.Mark.Passed) })
}

// SendReceipt tells the peer that this program has dealt with its whole stream,
// without closing. Read must have returned io.EOF.
func (c *Conn) SendReceipt() error {
	return c.do("write", func() error {
		if !c.session.AtEnd() {
			return errors.New("a receipt is for a stream that has been read to its end")
		}
		c.session.SendReceipt()
		return nil
	})
}

// AwaitReceipt waits until the peer's program has dealt with everything written:
// until it calls SendReceipt, or closes with nothing unread.
func (c *Conn) AwaitReceipt(ctx context.Context) error {
	return c.awaitPeer(ctx, func() error {
		for !c.session.Receipt() {
			if c.session.Stopped() && !c.waiting.Closed() {
				return stoppedError(c.session)
			}
			if err := c.waiting.check(ctx); err != nil {
				return err
			}
			c.node.Await(ctx, &c.writers.outcome, &c.waiting.Gate)
		}
		return nil
	})
}

// awaitPeer notes a wait that ctx has ended, so that a Close which follows is brief too.
func (c *Conn) awaitPeer(ctx context.Context, wait func() error) error {
	return c.do("flush", func() error {
		err := wait()
		c.timedOut = err != nil && ctx.Err() != nil
		return err
	})
}

// Abort closes the stream and discards what is queued in both directions. The
// peer's PeerError quotes the first 255 bytes of reason. It also ends a Close that is waiting.
func (c *Conn) Abort(reason string) error {
	if c.abortClose(reason) {
		return nil
	}
	return c.close(func() error {
		c.session.Abort(clock(), reason)
		return nil
	})
}

func (c *Conn) abortClose(reason string) bool {
	c.node.Lock()
	defer c.node.Unlock()
	closing := c.closing
	if closing {
		c.session.Abort(clock(), reason)
		c.node.Advance()
	}
	return closing
}

func (c *Conn) close(end func() error) error {
	n := c.node
	n.Lock()
	if c.waiting.Closed() {
		defer n.Unlock()
		return c.opError("close", net.ErrClosed)
	}
	c.closeGates()
	err := c.opError("close", end())
	if n.Advance(); c.dialler == nil {
		// This goroutine may have been polling, and will not be back. An Accept takes over.
		n.Readers.Raise()
		n.release()
		return err
	}
	if c.writers.draining = !c.session.Ended(); c.writers.draining {
		draining.Add(1)
	}
	c.port.Close()
	n.Unlock()
	c.dialler.leave()
	return err
}

// do runs f under the lock, unless the stream is closed. op names it in errors.
func (c *Conn) do(op string, f func() error) error {
	n := c.node
	n.Lock()
	defer n.Unlock()
	if c.waiting.Closed() {
		return c.opError(op, net.ErrClosed)
	}
	defer n.Advance()
	return c.opError(op, f())
}

// opError gives an error the form that it has from a net.TCPConn. It needs the lock.
func (c *Conn) opError(op string, err error) error {
	if err == nil {
		return nil
	}
	err = withoutOp(err)
	if failure, ok := errors.AsType[*PeerError](err); ok {
		failure.Peer = c.addr
		// TCP reports a failure once, and a broken pipe to every Write after that.
		if c.reported && op == "write" {
			failure.errno = syscall.EPIPE
		}
		c.reported = true
	} else if errors.Is(err, engine.ErrEnded) {
		err = fmt.Errorf("%w: %w", err, syscall.EPIPE)
	}
	return &net.OpError{Op: op, Net: network, Source: c.localAddr(), Addr: c.RemoteAddr(), Err: err}
}

// SetDeadline sets the read and the write deadline.
func (c *Conn) SetDeadline(t time.Time) error { return c.setError(c.deadlines.SetDeadline(t)) }

// SetReadDeadline makes Read, blocked or future, fail after t with an error that matches
// os.ErrDeadlineExceeded. The zero time removes it.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setError(c.deadlines.SetReadDeadline(t)) }

// SetWriteDeadline does the same for Write. It does not limit Flush or Close.
//
// On an accepted stream that carries TLS, removing the deadline after the listener has
// closed waits, as Close would, until the peer holds what was written.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	err := c.deadlines.SetWriteDeadline(t)
	if err == nil && t.IsZero() && c.dialler == nil {
		c.finishTLSResponse()
	}
	return c.setError(err)
}

func (c *Conn) setError(err error) error {
	if err == nil {
		return nil
	}
	return &net.OpError{Op: "set", Net: network, Addr: c.LocalAddr(), Err: withoutOp(err)}
}

// Done returns a channel that is closed when nothing more can be sent or arrive:
// either side has closed or aborted and told the other, or the stream has failed.
// Bytes that arrived before may remain to be read.
func (c *Conn) Done() <-chan struct{} { return c.writers.done }

// Err returns the *PeerError with which the stream has failed, or nil.
func (c *Conn) Err() error {
	c.node.Lock()
	defer c.node.Unlock()
	return peerError(c.session.Failure())
}

// LocalAddr returns this side's address, as a *net.UDPAddr.
func (c *Conn) LocalAddr() net.Addr {
	c.node.Lock()
	defer c.node.Unlock()
	return c.localAddr()
}

func (c *Conn) localAddr() net.Addr {
	local := c.port.Addr()
	if addr := c.session.Addr().Local; addr.IsValid() {
		local = netip.AddrPortFrom(addr, local.Port())
	}
	return net.UDPAddrFromAddrPort(local)
}

// RemoteAddr returns the peer's address, as a *net.UDPAddr. It stays the same if the
// stream follows the peer to another, which Stats shows.
func (c *Conn) RemoteAddr() net.Addr { return net.UDPAddrFromAddrPort(c.addr) }
