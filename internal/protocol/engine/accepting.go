package engine

import (
	"errors"
	"slices"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// Accept returns the oldest stream that a peer has opened, or nil.
func (e *Engine) Accept() *Session {
	if e.arrivals.len() == 0 {
		return nil
	}
	return e.arrivals.pop()
}

// PathError returns, once, why the Network gave no route to the last peer that
// opened a session, if so.
func (e *Engine) PathError() error {
	err := e.pathError
	e.pathError = nil
	return err
}

// StopListening refuses further openings, and aborts the streams not yet accepted.
func (e *Engine) StopListening(now Time) {
	e.config.Listen = false
	for s := e.Accept(); s != nil; s = e.Accept() {
		s.Abort(now, "the listener closed before accepting this connection")
	}
}

func (e *Engine) receiveOpen(now Time, a *arrival, trust authenticity) error {
	var open wire.Open
	if err := open.Parse(a.body()); err != nil {
		return err
	}
	opener := a.header.Session
	if trust == foreign {
		e.refuse(a.Addr, opener, e.keyRefusal(a))
		return nil
	}
	if o := e.halfOpen.find(a.Remote, opener); o != nil {
		e.sendAccept(o)
		return nil
	}
	p := e.peers[keyOf(a.Addr)]
	if s := p.between(a.Addr); s != nil && s.ignoresOpen(now, a) {
		return nil
	}
	if refusal, refused := e.admit(a.Addr); refused {
		e.refuse(a.Addr, opener, refusal)
		return nil
	}
	if open.Kind != e.config.Kind {
		e.refuse(a.Addr, opener, wire.RefuseKind)
		return nil
	}
	contested := p.between(a.Addr) != nil || len(e.halfOpen.byAddress[a.Remote]) > 0
	if (contested || len(e.halfOpen.byID) >= cookieThreshold) && !e.cookieValid(now, a, open.Cookie) {
		cookie := e.cookie(now, a.Remote, opener)
		e.sendControl(a.Addr, wire.Header{Type: wire.TypeRetry, Keyed: true, Session: opener}, cookie[:])
		return nil
	}
	return e.acceptOpen(now, a, &open)
}

// ignoresOpen reports whether an opening from the session's peer is to be ignored.
func (s *Session) ignoresOpen(now Time, a *arrival) bool {
	opener := a.header.Session
	switch {
	case s.state != stateOpening:
		// Either it is a duplicate, or it crossed our own opening, which the
		// peer has accepted. A restarted peer resets us and is heard after that.
		return opener == s.packer.peerID || !s.proven
	case opener == s.id:
		// Unless it is from our own address, something has reflected it.
		if a.Remote.Port() == s.addr.Port && (a.Remote.Addr().WithZone("") == a.Local || !a.Local.IsValid()) {
			s.openToSelf(now, a.Addr)
		}
		return true
	case !s.engine.config.Listen:
		return false
	}
	// Of two openings that cross, the one with the higher id goes ahead.
	return opener < s.id
}

// admit says why there can be no new session with addr, if so.
func (e *Engine) admit(addr packet.Addr) (refusal wire.Refusal, refused bool) {
	if !e.config.Listen {
		return wire.RefuseNotListening, true
	}
	// A session that replaces another gets one place beyond the limit.
	full := e.held > e.config.MaxPeers || e.held == e.config.MaxPeers && e.peers[keyOf(addr)].between(addr) == nil
	// A stream that has ended is no longer held, and may still wait to be accepted.
	return wire.RefuseFull, full || e.arrivals.len() >= e.config.MaxPeers
}

func (e *Engine) keyRefusal(a *arrival) wire.Refusal {
	switch {
	case e.config.Key == nil:
		return wire.RefuseKeyUnwanted
	case a.header.Keyed:
		return wire.RefuseKeyWrong
	}
	return wire.RefuseKeyMissing
}

func (e *Engine) refuse(to packet.Addr, id wire.SessionID, refusal wire.Refusal) {
	// A peer without our key could not check a signature.
	signed := refusal < wire.RefuseKeyMissing
	e.sendControl(to, wire.Header{Type: wire.TypeRefuse, Keyed: signed, Session: id}, []byte{byte(refusal)})
}

func (e *Engine) acceptOpen(now Time, a *arrival, open *wire.Open) error {
	o := &halfOpenSession{
		addr: a.Addr, id: e.newID(), peerID: a.header.Session,
		maxMessage: open.MaxMessage,
	}
	accept := wire.Accept{Session: o.id, MaxMessage: uint32(e.config.MaxMessage)}
	if key := e.config.Key; key != nil {
		answer, secrets, err := key.Answer(o.peerID, open.Handshake, e.config.Random)
		if err != nil {
			return err
		}
		if o.cipher, err = seal.NewCipher(secrets); err != nil {
			return err
		}
		accept.Handshake = answer
	}
	o.accept = accept.Append(nil)
	e.halfOpen.add(now, o, cookieThreshold+e.config.MaxPeers)
	e.sendAccept(o)
	return nil
}

func (e *Engine) sendAccept(o *halfOpenSession) {
	e.sendControl(o.addr, wire.Header{Type: wire.TypeAccept, Keyed: true, Session: o.peerID}, o.accept)
}

// confirm turns a half-open session into an open one on the opener's first packet.
func (e *Engine) confirm(now Time, o *halfOpenSession, a *arrival) {
	n := wire.Expand(a.header.Number, number(e.config.Origin))
	sealed := *a.In
	sealed.Data = slices.Clone(a.bytes)
	if o.addr.Remote != a.Remote || !unseal(o.cipher, a, n) {
		e.counters.Drops[DropCorrupt]++
		return
	}
	if !o.refused {
		o.refusal, o.refused = e.admit(o.addr)
	}
	var route packet.Route
	if !o.refused {
		var err error
		if route, err = e.network.Route(o.addr); errors.Is(err, packet.ErrPending) {
			e.keepForRoute(o, earlyPacket{sealed, now})
			return
		} else if e.pathError = err; err != nil {
			o.refusal, o.refused = wire.RefuseNoPath, true
			raise(e.Readers)
		}
	}
	if o.refused {
		// The half-open session stays, so that the refusal is repeated if it gets lost.
		e.refuse(o.addr, o.peerID, o.refusal)
		return
	}
	e.halfOpen.removeThrough(o)

	s := e.peers[keyOf(a.Addr)].between(o.addr)
	if s != nil && s.state == stateOpening {
		// Our own opening gives way, and its queue moves to this session.
		delete(e.sessions, s.id)
		s.id, e.sessions[o.id] = o.id, s
	} else {
		if s != nil {
			s.fail(now, ErrReset, "the peer restarted")
		}
		s = e.newSession(now, o.addr, o.id)
		if e.config.Kind == wire.Stream {
			e.arrivals.push(s)
			raise(e.Readers)
		}
	}
	s.establish(now, parameters{o.addr, o.peerID, o.maxMessage, o.cipher}, route)
	if s.admits(now, a) {
		s.receive(now, a, n)
	}
}
