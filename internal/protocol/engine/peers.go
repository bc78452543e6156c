package engine

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// peerKey tells apart the dialled streams to one address by their own ports.
type peerKey struct {
	remote netip.AddrPort
	port   uint16
}

func keyOf(addr packet.Addr) peerKey { return peerKey{addr.Remote, addr.Port} }

// peerAt is for an engine with one port.
func (e *Engine) peerAt(remote netip.AddrPort) *peer { return e.peers[peerKey{remote, e.config.Port}] }

// peer is what outlasts a session at one remote address. Its methods that only
// look accept a nil receiver.
type peer struct {
	key peerKey
	// sessions are the oldest first. All but one have ended, unless the peer
	// talks to several of our addresses.
	sessions []*Session
	// failed are the sessions whose Failure is yet to be reported.
	failed []*Session
	// successor is the newest session, unless one has failed since it began. Once the
	// application has heard from it, the failed become superseded, and stop no send.
	successor  *Session
	superseded []*Session
	// listed is set while the peer is in Engine.inbox or Engine.aside.
	listed    bool
	oversized oversized
	paused    *Session
}

// heldBack reports whether the peer's messages must wait, though the inbox is empty.
func (p *peer) heldBack() bool { return p.listed || p.paused != nil }

func (p *peer) find(match func(*Session) bool) *Session {
	if p != nil {
		for _, s := range p.sessions {
			if s.state != stateEnded && match(s) {
				return s
			}
		}
	}
	return nil
}

// between returns the live session that a new one between addr would replace.
func (p *peer) between(addr packet.Addr) *Session {
	return p.find(func(s *Session) bool { return s.state == stateOpening || s.state == stateOpen && s.addr == addr })
}

// knownAs returns the live session to which the peer gave id.
func (p *peer) knownAs(id wire.SessionID) *Session {
	return p.find(func(s *Session) bool { return s.state != stateOpening && s.packer.peerID == id })
}

func (p *peer) opening() *Session {
	return p.find(func(s *Session) bool { return s.state == stateOpening })
}

// handshakingWith returns the opening that is in a TLS handshake, and to which the peer gave id.
func (p *peer) handshakingWith(id wire.SessionID) *Session {
	return p.find(func(s *Session) bool {
		o := s.opening
		return o != nil && o.handshake != nil && o.parameters == nil && o.accepted.peerID == id
	})
}

// Lookup returns the session that takes messages for an address, or nil if one
// must be opened. If an earlier session has failed, it returns that instead, once;
// but not if the application has since heard from a new session.
func (e *Engine) Lookup(to netip.AddrPort) (*Session, *Failure) {
	if s := e.lastSent; s != nil && s.addr.Remote == to {
		return s, nil
	}
	p := e.peerAt(to)
	if p != nil && len(p.failed) > 0 {
		if s := p.successor; s == nil || s.Stopped() || !s.introduced() {
			return nil, p.failed[0].Report()
		}
		p.supersede()
	}
	// What goes to a peer from which the application has had no message is no reply. It is meant for
	// whoever rightly has that address, as if we had opened the session.
	if e.lastSent = e.Current(to); e.lastSent != nil && e.lastSent.in.taken == 0 {
		e.lastSent.VerifyServer()
	}
	return e.lastSent, nil
}

// introduced reports whether the application has had a Delivery from a live session.
func (s *Session) introduced() bool {
	return s.in.taken > 0 || s.engine.config.Events && s.Opened() && !s.in.openedEvent
}

// Current is like Lookup, but leaves any Failure unreported.
func (e *Engine) Current(to netip.AddrPort) *Session {
	return e.peerAt(to).find(func(s *Session) bool { return s.state < stateClosing })
}

func without(sessions []*Session, s *Session) []*Session {
	return slices.DeleteFunc(sessions, func(other *Session) bool { return other == s })
}

func (e *Engine) attach(s *Session) {
	p := e.peers[keyOf(s.addr)]
	if p == nil {
		p = &peer{key: keyOf(s.addr)}
		e.peers[p.key] = p
	}
	s.peer, p.sessions = p, append(p.sessions, s)
	p.successor = s
}

// retireIfDone forgets a session that has ended and has nothing left to deliver.
func (s *Session) retireIfDone() {
	if s.state != stateEnded || s.retired || s.in.hasDelivery() {
		return
	}
	e, p := s.engine, s.peer
	s.retired = true
	s.in.retire()
	e.held--
	totals := s.totals()
	e.counters.Add(&totals)
	if s.Opened() {
		e.lastMedium, e.lastReason = s.path.describe()
	}
	p.sessions = without(p.sessions, s)
	e.forgetIfIdle(p)
	if e.peak >= manyPeers && e.held <= e.peak/8 {
		e.shrink()
	}
	if e.held == 0 {
		e.pages.trim()
	}
}

func (e *Engine) forgetIfIdle(p *peer) {
	if len(p.sessions) == 0 && len(p.failed) == 0 && len(p.superseded) == 0 {
		delete(e.peers, p.key)
	}
}

// shrink gives back the tables that many peers have left behind.
func (e *Engine) shrink() {
	e.peak = e.held
	e.sessions, e.peers = resized(e.sessions), resized(e.peers)
	e.halfOpen.byID, e.halfOpen.byAddress = resized(e.halfOpen.byID), resized(e.halfOpen.byAddress)
	e.timers, e.unacknowledged = slices.Clone(e.timers), slices.Clone(e.unacknowledged)
	e.inbox.trim()
	e.arrivals.trim()
}

// resized copies m, because a map never gives memory back.
func resized[K comparable, V any](m map[K]V) map[K]V { return maps.Collect(maps.All(m)) }

// all returns every session, in an order that a simulation can repeat.
func (e *Engine) all() []*Session {
	var sessions []*Session
	for _, p := range e.peers {
		sessions = append(sessions, p.sessions...)
	}
	slices.SortFunc(sessions, func(a, b *Session) int { return cmp.Compare(a.id, b.id) })
	return sessions
}

// Addrs returns the addresses of the sessions that have a Route.
func (e *Engine) Addrs() (addrs []packet.Addr) {
	for _, s := range e.timers {
		if s.path.route != nil {
			addrs = append(addrs, s.addr)
		}
	}
	return addrs
}
