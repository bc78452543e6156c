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
	n, err := listenNode(address, &config, wire.Stream)
	if err != nil {
		failure := &net.OpError{Op: "listen", Net: network, Err: withoutOp(err)}
		if bind, ok := errors.AsType[*net.OpError](err); ok {
			failure.Addr = bind.Addr
		}
		return nil, failure
	}
	return &Listener{node: n, accepting: gate{op: "accept", addr: new(n.mux.Port().Addr())}}, nil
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
	n.Lock()
	defer n.Unlock()
	for {
		if err := l.accepting.check(ctx); err != nil {
			return nil, opError("accept", l.AddrPort(), withoutOp(err))
		}
		if s := n.Engine.Accept(); s != nil {
			n.Retain()
			return newConn(n, n.mux.Port(), s, nil), nil
		}
		if err := n.Engine.PathError(); err != nil {
			return nil, opError("accept", l.AddrPort(), turnedAwayError{err})
		}
		n.AwaitRecurring(ctx, &n.Readers, &l.accepting.Gate)
	}
}

// SetDeadline makes Accept and AcceptConn, blocked or future, fail after t with an error
// that matches os.ErrDeadlineExceeded. The zero time removes it.
func (l *Listener) SetDeadline(t time.Time) error {
	l.node.Lock()
	defer l.node.Unlock()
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
	n.Lock()
	if l.accepting.Closed() {
		n.Unlock()
		return opError("close", l.AddrPort(), net.ErrClosed)
	}
	l.accepting.Close()
	n.Engine.StopListening(clock())
	if n.Engine.Live() > 0 || n.Users() > 1 {
		n.mux.OfferPort(n.withRoutes)
	}
	if n.release() {
		select {
		case <-n.done:
		case <-time.After(portGrace):
		}
	}
	return nil
}

// withRoutes is the node's mux.Owner.
func (n *node) withRoutes(f func([]packet.Addr)) bool {
	n.Lock()
	defer n.Unlock()
	if !n.Stopped() {
		f(n.Engine.Addrs())
	}
	return !n.Stopped()
}

// AddrPort returns the listener's address.
func (l *Listener) AddrPort() netip.AddrPort { return l.node.mux.Port().Addr() }

// Addr returns the listener's address, as a *net.UDPAddr.
func (l *Listener) Addr() net.Addr { return net.UDPAddrFromAddrPort(l.AddrPort()) }
