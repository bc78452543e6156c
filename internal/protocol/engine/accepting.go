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

// PathError returns the Network's error if it gave no route to the last peer that opened a
// session. Each error is returned once.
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
	if refusal, refused := e.mismatch(a, &open, trust); refused {
		// A peer without our key could not check a signature.
		e.turnAway(a.Addr, opener, nil, refusal)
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
		e.turnAway(a.Addr, opener, a.key, refusal)
		return nil
	}
	if open.Kind != e.config.Kind {
		e.turnAway(a.Addr, opener, a.key, wire.RefuseKind)
		return nil
	}
	contested := p.between(a.Addr) != nil || len(e.halfOpen.byAddress[a.Remote]) > 0
	if (contested || len(e.halfOpen.byID) >= cookieThreshold) && !e.cookieValid(now, a, open.Cookie) {
		cookie := e.cookie(now, a.Remote, opener)
		e.sendControl(a.Addr, wire.TypeRetry, opener, a.key, cookie[:])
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

// admit reports whether a new session with addr must be refused, and why.
func (e *Engine) admit(addr packet.Addr) (refusal wire.Refusal, refused bool) {
	if !e.config.Listen {
		return wire.RefuseNotListening, true
	}
	// A session that replaces another gets one place beyond the limit.
	full := e.held > e.config.MaxPeers || e.held == e.config.MaxPeers && e.peers[keyOf(addr)].between(addr) == nil
	// A stream that has ended is no longer held, and may still wait to be accepted.
	return wire.RefuseFull, full || e.arrivals.len() >= e.config.MaxPeers
}

// mismatch says how an opening's kind of security differs from ours, if it does.
func (e *Engine) mismatch(a *arrival, open *wire.Open, trust authenticity) (refusal wire.Refusal, refused bool) {
	switch {
	case e.config.TLS != nil:
		return wire.RefuseTLSMissing, trust == foreign || !open.TLS
	case trust == genuine:
		return wire.RefuseTLSUnwanted, open.TLS
	case e.config.Keys == nil:
		return wire.RefuseKeyUnwanted, true
	case a.header.Keyed:
		return wire.RefuseKeyWrong, true
	}
	return wire.RefuseKeyMissing, true
}

func (e *Engine) acceptOpen(now Time, a *arrival, open *wire.Open) error {
	o := &halfOpenSession{
		addr: a.Addr, id: e.newID(), peerID: a.header.Session,
		maxMessage: open.MaxMessage, key: a.key,
	}
	accept := wire.Accept{Session: o.id, MaxMessage: uint32(e.config.MaxMessage)}
	if o.key != nil {
		answer, secrets, err := o.key.Answer(o.peerID, open.Handshake, e.config.Random)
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
	e.sendControl(o.addr, wire.TypeAccept, o.peerID, e.signer(o.key), o.accept)
}

// confirm turns a half-open session into an open one on the opener's first packet.
func (e *Engine) confirm(now Time, o *halfOpenSession, a *arrival) {
	n := wire.Expand(a.header.Number, number(e.config.Origin))
	// The packet is decrypted in place, and keepForRoute needs it as it came.
	sealed := *a.In
	sealed.Data = slices.Clone(a.bytes)
	// With TLS there is no cipher until the handshake has succeeded.
	if o.addr.Remote != a.Remote || e.sealed && o.cipher == nil || !unseal(o.cipher, a, n) {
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
		e.turnAway(o.addr, o.peerID, e.signer(o.key), o.refusal)
		return
	}
	e.halfOpen.removeThrough(o)

	s := e.peers[keyOf(a.Addr)].between(o.addr)
	crossed := s != nil && s.state == stateOpening
	if crossed {
		// Our own opening gives way, and its queue moves to this session.
		s.rename(o.id)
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
	s.establish(now, parameters{addr: o.addr, peerID: o.peerID, maxMessage: o.maxMessage, cipher: o.cipher, key: o.key, tls: o.tls, role: server}, route)
	if crossed {
		s.VerifyServer()
	}
	if s.admits(now, a) {
		s.receive(now, a, n)
	}
}
