package srcp

import (
	"context"
	"errors"
	"net/netip"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// Connect returns an open session with one of peers, which it races as Dial does. An existing
// session counts. Sending needs no Connect, but a Session tells a peer from its successor, so
// a program that sends only to Sessions knows which of them took each message.
//
// With TLS, the peer has passed the checks for a server, even if it was the one to open the session.
// Like a send, it returns a peer's earlier failure if that has not been reported.
func (e *Endpoint) Connect(ctx context.Context, peers ...netip.AddrPort) (Session, error) {
	if len(peers) == 0 {
		return Session{}, errors.New("srcp: Connect needs an address")
	}
	n := e.node
	n.Lock()
	defer n.Unlock()
	defer n.Advance()
	var joined []*engine.Session
	defer func() { e.leaveAttempts(joined) }()
	begin := func(peer netip.AddrPort) (*engine.Session, error) {
		s, err := e.lookup(peer)
		if err != nil {
			return nil, err
		}
		isNew := s == nil
		if isNew {
			if s, err = n.Engine.Open(clock(), e.canonical, 0); err != nil {
				return nil, opError("dial", peer, err)
			}
		}
		if isNew || e.attempts[s] > 0 {
			e.attempts[s]++
			joined = append(joined, s)
		}
		s.VerifyServer()
		return s, nil
	}
	// Closing the endpoint ends the sessions that are opening, which raises Writers too.
	r := race{node: n, progress: &n.Writers, untried: peers}
	if s := r.run(ctx, &e.waiting, begin, connectOutcome); s != nil {
		return Session{e, s}, nil
	}
	return Session{}, r.failure
}

func connectOutcome(s *engine.Session) (accepted bool, err error) {
	if s.Stopped() {
		return false, stoppedError(s)
	}
	return s.Opened() && !s.Suspended(), nil
}

// leaveAttempts aborts each session, unless it has opened, another Connect waits for it, or a call has sent to it.
func (e *Endpoint) leaveAttempts(sessions []*engine.Session) {
	for _, s := range sessions {
		if e.attempts[s]--; e.attempts[s] > 0 {
			continue
		}
		if delete(e.attempts, s); !s.Opened() && s.Unconfirmed() == 0 {
			s.Abort(clock(), "the connection was given up")
		}
	}
}

// VerifyServer returns once the peer has passed the TLS checks for a server called name, which is a host name
// or an IP address. A ServerName in the Config still comes first. It is for a peer that opened the session,
// and then said who it is. A peer that fails loses the session. Without TLS there is nothing to check.
func (s Session) VerifyServer(ctx context.Context, name string) error {
	if s.session == nil {
		return errNoSession
	}
	e, n := s.endpoint, s.endpoint.node
	n.Lock()
	defer n.Unlock()
	if err := e.waiting.check(ctx); err != nil {
		return err
	}
	defer n.Advance()
	for s.session.VerifyServerName(name); !s.session.Stopped(); {
		if err := e.waiting.check(ctx); err != nil || s.session.Opened() && !s.session.Suspended() {
			return err
		}
		n.Await(ctx, &n.Writers, &e.waiting.Gate)
	}
	return stoppedError(s.session)
}
