package engine

import (
	"cmp"
	"container/list"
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
	e.lastSent = e.Current(to)
	return e.lastSent, nil
}

// introduced reports whether the application has had a Delivery from a live session.
func (s *Session) introduced() bool {
	return s.in.taken > 0 || s.engine.config.Events && s.Opened() && !s.in.announce
}

func (p *peer) supersede() {
	failed := p.failed
	p.failed = nil
	for _, s := range failed {
		if s.out.messages > 0 {
			p.superseded = append(p.superseded, s)
		} else {
			s.Report()
		}
	}
}

// Superseded reports a Failure at an address that Lookup has passed over, or returns nil.
func (e *Engine) Superseded(to netip.AddrPort) *Failure {
	if p := e.peerAt(to); p != nil && len(p.superseded) > 0 {
		return p.superseded[0].Report()
	}
	return nil
}

// Current is like Lookup, but leaves any Failure unreported.
func (e *Engine) Current(to netip.AddrPort) *Session {
	return e.peerAt(to).find(func(s *Session) bool { return s.state < stateClosing })
}

// Report returns the session's Failure, and keeps Lookup and Failures from doing so.
func (s *Session) Report() *Failure {
	if element := s.ending.unreported; element != nil {
		s.ending.unreported = nil
		s.engine.failures.Remove(element)
		s.peer.failed, s.peer.superseded = without(s.peer.failed, s), without(s.peer.superseded, s)
		s.engine.forgetIfIdle(s.peer)
	}
	return s.ending.failure
}

func without(sessions []*Session, s *Session) []*Session {
	return slices.DeleteFunc(sessions, func(other *Session) bool { return other == s })
}

// Failures reports the failures of sessions on which we sent something. The
// others lost nothing, and wait for a Lookup.
func (e *Engine) Failures() []*Failure {
	if e.owed == 0 {
		return nil
	}
	var failures []*Failure
	if e.forgotten != nil {
		failures = append(failures, e.forgotten)
	}
	var next *list.Element
	for element := e.failures.Front(); element != nil; element = next {
		next = element.Next()
		if s, _ := element.Value.(*Session); s.out.messages > 0 {
			failures = append(failures, s.Report())
		}
	}
	e.forgotten, e.owed = nil, 0
	return failures
}

// setFailure records why the session failed. A stream's owner asks its session;
// for messages the engine keeps the failure until it has been reported.
func (s *Session) setFailure(f *Failure) {
	e := s.engine
	s.ending.failure = f
	if e.config.Kind == wire.Stream {
		return
	}
	e.lastSent = nil
	s.ending.unreported = e.failures.PushBack(s)
	s.peer.failed, s.peer.successor = append(s.peer.failed, s), nil
	if s.out.messages > 0 {
		e.owed++
	}
	if e.failures.Len() > e.config.MaxPeers {
		oldest, _ := e.failures.Front().Value.(*Session)
		e.forget(oldest.Report())
	}
}

// forget keeps the count of a Failure that there is no room to keep whole.
func (e *Engine) forget(f *Failure) {
	if f.Unconfirmed == 0 {
		return
	}
	if e.forgotten == nil {
		e.forgotten = &Failure{Peer: f.Peer, Cause: f.Cause, Detail: f.Detail + "; the count includes other peers that failed unreported"}
	}
	e.forgotten.Unconfirmed += f.Unconfirmed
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
	e.counters.add(&totals)
	if s.Opened() {
		e.lastMedium, e.lastReason = s.path.describe()
	}
	p.sessions = without(p.sessions, s)
	e.forgetIfIdle(p)
	if e.peak >= crowd && e.held <= e.peak/8 {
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

// shrink gives back the tables that a crowd of peers has left behind.
func (e *Engine) shrink() {
	e.peak = e.held
	e.sessions, e.peers = resized(e.sessions), resized(e.peers)
	e.offers.byID, e.offers.byAddress = resized(e.offers.byID), resized(e.offers.byAddress)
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
