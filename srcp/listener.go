package srcp

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// portGrace is how long closing a Listener waits for streams that are already
// closed, so that the port is normally free when it returns.
const portGrace = 250 * time.Millisecond

// Listener accepts streams, and is a net.Listener. It is safe for concurrent use.
// Streams that wait to be accepted count against Config.MaxPeers.
type Listener struct {
	node      *node
	accepting gate
}

var _ net.Listener = (*Listener)(nil)

// ListenStream listens for streams at a UDP address such as ":7000".
func ListenStream(address string, config Config) (*Listener, error) {
	n, err := newNode(address, &config, wire.Stream, true)
	if err != nil {
		failure := &net.OpError{Op: "listen", Net: network, Err: withoutOp(errors.Unwrap(err))}
		if bind, ok := errors.AsType[*net.OpError](err); ok {
			failure.Addr = bind.Addr
		}
		return nil, failure
	}
	return &Listener{node: n, accepting: gate{op: "accept", addr: n.paths.LocalAddr()}}, nil
}

// Accept implements net.Listener. The net.Conn is a *Conn.
func (l *Listener) Accept() (net.Conn, error) {
	c, err := l.AcceptConn(context.Background())
	if err != nil {
		return nil, err
	}
	return c, nil
}

// AcceptConn waits for the next stream, or until ctx ends. Like Accept, it also
// fails, with ErrNoPath, when a peer is turned away because PathXDP cannot be set
// up on its interface. That error is Temporary: the listener still works.
func (l *Listener) AcceptConn(ctx context.Context) (*Conn, error) {
	n := l.node
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		if err := l.accepting.check(ctx); err != nil {
			return nil, opError("accept", l.AddrPort(), withoutOp(err))
		}
		if s := n.engine.Accept(); s != nil {
			n.users++
			return newConn(n, s, false), nil
		}
		if err := n.engine.PathError(); err != nil {
			return nil, opError("accept", l.AddrPort(), turnedAwayError{err})
		}
		n.await(ctx, &n.readers, &l.accepting)
	}
}

// SetDeadline makes Accept and AcceptConn, blocked or future, fail after t with an error
// that matches os.ErrDeadlineExceeded. The zero time removes it.
func (l *Listener) SetDeadline(t time.Time) error {
	l.node.mu.Lock()
	defer l.node.mu.Unlock()
	return l.accepting.setDeadline(t)
}

// turnedAwayError concerns one peer. Servers such as net/http's stop at any error
// from Accept that is not Temporary.
type turnedAwayError struct{ error }

func (e turnedAwayError) Unwrap() error { return e.error }

func (turnedAwayError) Temporary() bool { return true }

// Close refuses further streams and aborts those not yet accepted. Accepted ones
// carry on. On Linux a successor can listen at the port meanwhile, in any process of
// the same user or of root. Elsewhere the port stays bound until they have ended.
func (l *Listener) Close() error {
	n := l.node
	n.mu.Lock()
	if l.accepting.closed {
		n.mu.Unlock()
		return opError("close", l.AddrPort(), net.ErrClosed)
	}
	l.accepting.close()
	n.engine.StopListening(clock())
	if n.engine.Live() > 0 || n.users > 1 {
		n.paths.OfferPort(n.withRoutes)
	}
	n.release()
	last := n.users == 0
	n.mu.Unlock()
	if last {
		select {
		case <-n.done:
		case <-time.After(portGrace):
		}
	}
	return nil
}

// withRoutes is the node's path.Owner.
func (n *node) withRoutes(f func([]packet.Addr)) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.stopped {
		f(n.engine.Addrs())
	}
	return !n.stopped
}

// AddrPort returns the listener's address.
func (l *Listener) AddrPort() netip.AddrPort { return l.node.paths.LocalAddr() }

// Addr returns the listener's address, as a *net.UDPAddr.
func (l *Listener) Addr() net.Addr { return net.UDPAddrFromAddrPort(l.AddrPort()) }
