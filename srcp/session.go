package srcp

import (
	"context"
	"crypto/tls"
	"errors"
	"net/netip"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/tlsauth"
)

// Session is one conversation with a peer. A peer that restarts, or comes back
// after a failure, has a new one, so what is sent to a Session never reaches its
// successor. Sessions come with received messages or from Connect, and can be map keys.
type Session struct {
	endpoint *Endpoint
	session  *engine.Session
}

var errNoSession = errors.New("srcp: the Session came from neither a received message nor Connect")

// Peer returns the peer's address.
func (s Session) Peer() netip.AddrPort {
	if s.session == nil {
		return netip.AddrPort{}
	}
	n := s.endpoint.node
	n.Lock()
	defer n.Unlock()
	return s.session.Remote()
}

// TLS returns what the peer has proved of its identity, or nil without TLS and until the session is open.
// When its certificate is renewed, later calls return the new one, which has the same subject and
// at least the same names. The result must not be changed.
func (s Session) TLS() *tls.ConnectionState {
	if s.session == nil {
		return nil
	}
	return s.endpoint.node.tlsOf(s.session)
}

// TLS is like Session.TLS.
func (c *Conn) TLS() *tls.ConnectionState { return c.node.tlsOf(c.session) }

func (n *node) tlsOf(s *engine.Session) *tls.ConnectionState {
	if !n.credentials.usesTLS() {
		return nil
	}
	n.Lock()
	defer n.Unlock()
	return s.TLS()
}

// Identity names a peer for logs, as Stats does: by its certificate's URI, such as a SPIFFE ID, or else by its
// common name, or else by another of its names. It is empty if state is nil or has no certificate.
func Identity(state *tls.ConnectionState) string { return tlsauth.Identity(state) }

// Send is Endpoint.Send to this session. Once the session is over, it always
// returns a *PeerError.
func (s Session) Send(ctx context.Context, msg []byte) error { return s.send(ctx, msg, true) }

// TrySend is Send, but returns ErrWouldBlock instead of waiting for room.
func (s Session) TrySend(msg []byte) error { return s.send(context.Background(), msg, false) }

func (s Session) send(ctx context.Context, msg []byte, block bool) error {
	if s.session == nil {
		return errNoSession
	}
	e := s.endpoint
	e.node.Lock()
	defer e.node.Unlock()
	err := e.writing.check(ctx)
	if err == nil {
		_, err = e.node.send(ctx, s.session, [][]byte{msg}, &e.writing, block)
	}
	return err
}

// Flush waits until every message sent to this session so far is acknowledged.
func (s Session) Flush(ctx context.Context) error { return s.await(ctx, engine.Mark.Passed, true) }

// AwaitSent waits until every message sent to this session so far has left this host,
// though not for acknowledgements. If they have left already it returns nil, even if
// ctx has ended.
//
// What the network does not take at once is sent in the background, which can be 20 ms
// late while the program computes on every processor. AwaitSent avoids that.
func (s Session) AwaitSent(ctx context.Context) error { return s.await(ctx, engine.Mark.Sent, false) }

func (s Session) await(ctx context.Context, reached func(engine.Mark) bool, needsAck bool) error {
	if s.session == nil {
		return errNoSession
	}
	e := s.endpoint
	e.node.Lock()
	defer e.node.Unlock()
	if e.waiting.Closed() {
		return e.waiting.check(ctx)
	}
	if !needsAck && s.session.Sent() && !s.session.Stopped() {
		// Going on would ask the peer for an acknowledgement.
		return nil
	}
	return e.node.flush(ctx, s.session, &e.waiting, reached)
}

// Abort is Endpoint.Abort for this session.
func (s Session) Abort(reason string) {
	s.locked(func() {
		if !s.endpoint.waiting.Closed() {
			s.session.Abort(clock(), reason)
		}
	})
}

// Pause keeps receives from returning the peer's messages and events, until Resume. They wait,
// and in the end the peer's sends block. Other peers are not held up.
func (s Session) Pause() { s.locked(s.session.Pause) }

// Resume undoes any number of calls of Pause.
func (s Session) Resume() { s.locked(s.session.Resume) }

// locked runs f under the node's lock, and sends what that has made due. For the zero Session it does nothing.
func (s Session) locked(f func()) {
	if s.session == nil {
		return
	}
	n := s.endpoint.node
	n.Lock()
	defer n.Unlock()
	f()
	n.Advance()
}
