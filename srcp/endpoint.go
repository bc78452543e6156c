package srcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/srcp/srcp/internal/driver"
	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// Endpoint sends and receives messages, to and from any number of peers. It is
// safe for concurrent use, and is a net.PacketConn.
type Endpoint struct {
	deadlines
	// typed is the last address that a caller gave, and canonical its proper form.
	typed, canonical netip.AddrPort
	// attempts has the sessions that Connect began, each with the number of its calls that still wait for it.
	attempts map[*engine.Session]int
}

var _ net.PacketConn = (*Endpoint)(nil)

// Listen opens an endpoint at a UDP address such as ":7000" or "10.0.0.1:7000".
// With port 0 the system chooses one, which suits a client.
func Listen(address string, config Config) (*Endpoint, error) {
	n, err := listenNode(address, &config, wire.Messages)
	if err != nil {
		return nil, fmt.Errorf("srcp: %w", err)
	}
	e := &Endpoint{attempts: map[*engine.Session]int{}}
	e.init(n, n.mux.Port().Addr())
	return e, nil
}

// AddrPort returns the endpoint's address.
func (e *Endpoint) AddrPort() netip.AddrPort { return e.node.mux.Port().Addr() }

// LocalAddr returns the endpoint's address, as a *net.UDPAddr.
func (e *Endpoint) LocalAddr() net.Addr { return net.UDPAddrFromAddrPort(e.AddrPort()) }

// Encrypted reports whether the endpoint has keys or TLS, from its Config or its environment.
func (e *Endpoint) Encrypted() bool { return e.node.Engine.Sealed() }

// Push sends at once any messages that are held for packing. Call it after a
// burst of sends if the program will now compute rather than receive.
func (e *Endpoint) Push() {
	n := e.node
	n.Lock()
	defer n.Unlock()
	n.Push()
}

// Flush waits until every message sent so far is acknowledged. It returns early
// with any failures that have not been reported: one *PeerError, or several
// joined. Calling it again then waits for the rest.
func (e *Endpoint) Flush(ctx context.Context) error {
	n := e.node
	n.Lock()
	defer n.Unlock()
	if e.waiting.Closed() {
		return e.waiting.check(ctx)
	}
	var few [4]engine.Mark
	marks := n.Engine.Marks(few[:0])
	defer n.Advance()
	for {
		if failures := n.Engine.Failures(); failures != nil {
			return peerErrors(failures)
		}
		for ; len(marks) > 0 && marks[0].Passed(); marks = marks[1:] {
			// Another call has reported it, but nil would be untrue.
			if marks[0].Lost() {
				return peerError(marks[0].Session.Failure())
			}
		}
		if len(marks) == 0 {
			return nil
		}
		if err := e.waiting.check(ctx); err != nil {
			return err
		}
		n.Await(ctx, &n.Writers, &e.waiting.Gate)
	}
}

// FlushPeer is Flush for the messages to one peer.
func (e *Endpoint) FlushPeer(ctx context.Context, peer netip.AddrPort) error {
	n := e.node
	n.Lock()
	defer n.Unlock()
	if e.waiting.Closed() {
		return e.waiting.check(ctx)
	}
	s, err := e.lookup(peer)
	if err == nil {
		err = peerError(n.Engine.Superseded(e.canonical))
	}
	if s == nil || err != nil {
		return err
	}
	return n.flush(ctx, s, &e.waiting, engine.Mark.Passed)
}

// Abort ends the session with a peer, if there is one, and discards its queued
// and unread messages. The peer's PeerError quotes the first 255 bytes of reason.
// A later send opens a new session.
func (e *Endpoint) Abort(peer netip.AddrPort, reason string) {
	n := e.node
	n.Lock()
	defer n.Unlock()
	if e.waiting.Closed() || e.resolve(peer) != nil {
		return
	}
	if s := n.Engine.Current(e.canonical); s != nil {
		s.Abort(clock(), reason)
		n.Advance()
	}
}

// Close ends blocked calls with net.ErrClosed, waits until everything sent is
// acknowledged, and releases the endpoint. It returns the failures not yet
// reported, as Flush does, so nil means that nothing is unconfirmed. A peer
// whose messages were left unread gets a PeerError.
//
// Close waits as long as a live peer takes to make room; Shutdown sets a limit.
func (e *Endpoint) Close() error { return e.Shutdown(context.Background()) }

// Shutdown is Close, but aborts the sessions that remain when ctx ends. If that
// leaves messages unconfirmed, the error also matches the context's.
func (e *Endpoint) Shutdown(ctx context.Context) error {
	n := e.node
	n.Lock()
	if e.waiting.Closed() {
		n.Unlock()
		return opError("close", e.AddrPort(), net.ErrClosed)
	}
	e.closeGates()
	n.Engine.Close()
	var unlimited driver.Gate
	for n.Engine.Live() > 0 && ctx.Err() == nil {
		n.Await(ctx, &n.Writers, &unlimited)
	}
	cut := n.Engine.Live() > 0
	n.Engine.Abandon(clock(), "the endpoint was shut down before it had drained")
	err := peerErrors(n.Engine.Failures())
	n.release()
	<-n.done
	if err != nil && cut {
		return errors.Join(err, ctx.Err())
	}
	return err
}

// resolve sets e.canonical.
func (e *Endpoint) resolve(peer netip.AddrPort) error {
	if peer != e.typed || !peer.IsValid() {
		canonical, err := e.node.mux.Port().Canonical(peer)
		if err != nil {
			return opError("write", peer, err)
		}
		e.typed, e.canonical = peer, canonical
	}
	return nil
}

// lookup returns the peer's session if it has one, or its unreported failure.
func (e *Endpoint) lookup(peer netip.AddrPort) (*engine.Session, error) {
	if err := e.resolve(peer); err != nil {
		return nil, err
	}
	s, failure := e.node.Engine.Lookup(e.canonical)
	return s, peerError(failure)
}
