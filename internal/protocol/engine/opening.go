package engine

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// keyRefusals is how often a peer must say that the keys differ before that is
// believed. It says the same of an opening that was damaged on its way.
const keyRefusals = 5

// opening is the state of a session that waits for its peer's answer.
type opening struct {
	cookie    wire.Cookie
	handshake *seal.Opening
	// sentAt is when we last asked, or zero if the next time is no repeat.
	sentAt, retryAt Time
	// refused counts towards keyRefusals.
	refused int
	// probe ends the session as soon as the peer accepts, unconfirmed.
	probe bool
	// parameters is set once the peer has accepted, if the route is not known by then.
	parameters *parameters
}

func (o *opening) deadline() Time {
	if o.parameters != nil {
		return Never
	}
	return o.retryAt
}

// askAgain has the opening sent at once, and not as a repeat.
func (o *opening) askAgain(now Time) { o.sentAt, o.retryAt = 0, now }

// repeatBy brings the next repeat forward.
func (o *opening) repeatBy(at Time) { o.retryAt = min(o.retryAt, at) }

// parameters are what an opening settles.
type parameters struct {
	addr       packet.Addr
	peerID     wire.SessionID
	maxMessage uint32
	cipher     *seal.Cipher
}

// Open starts a session with a peer that has none, unless a first message of
// firstSize bytes could never be sent. Messages may be queued on it at once.
func (e *Engine) Open(now Time, to netip.AddrPort, firstSize int) (*Session, error) {
	if firstSize > e.config.MaxMessage {
		return nil, tooLarge(firstSize, "this endpoint's", e.config.MaxMessage)
	}
	return e.Dial(now, packet.Addr{Remote: to, Port: e.config.Port}, false)
}

// Dial is Open from any of the Network's ports. If probe is set, the session ends, without
// a Failure, as soon as the peer accepts. The peer's application then never sees it.
func (e *Engine) Dial(now Time, to packet.Addr, probe bool) (*Session, error) {
	if e.held >= e.config.MaxPeers {
		return nil, fmt.Errorf("%w: Config.MaxPeers is %d", ErrTooManyPeers, e.config.MaxPeers)
	}
	id, o := e.newID(), &opening{retryAt: now, probe: probe}
	if key := e.config.Key; key != nil {
		var err error
		if o.handshake, err = key.Open(id, e.config.Random); err != nil {
			return nil, err
		}
	}
	s := e.newSession(now, to, id)
	s.opening = o
	return s, nil
}

// transmitOpening asks for a session. If the peer has asked first, it repeats
// our answer instead, so that the two sides never set up a session each.
func (s *Session) transmitOpening(now Time) {
	e, o := s.engine, s.opening
	if now < o.deadline() {
		return
	}
	if o.sentAt != 0 {
		if o.retryAt = s.retryTime(now, o.sentAt); o.retryAt > now {
			return
		}
	}
	o.sentAt, o.retryAt = now, now.Add(s.path.rtt.backoff(s.life.unanswered+1, s.life.retryLimit(&s.path.flight, &e.config)))
	s.life.timedOut(now)
	if accepted := e.halfOpen.byAddress[s.addr.Remote]; len(accepted) > 0 {
		for _, halfOpen := range accepted {
			e.sendAccept(halfOpen)
		}
		return
	}
	open := wire.Open{Kind: e.config.Kind, MaxMessage: uint32(e.config.MaxMessage), Cookie: o.cookie}
	if o.handshake != nil {
		open.Handshake = o.handshake.Hello
	}
	e.sendControl(s.addr, wire.Header{Type: wire.TypeOpen, Keyed: true, Session: s.id}, open.Append(nil))
}

// addressed returns the session that a packet outside any session names by our id.
func (e *Engine) addressed(a *arrival) *Session {
	if s := e.sessions[a.header.Session]; s != nil && keyOf(s.addr) == keyOf(a.Addr) {
		return s
	}
	return nil
}

func (e *Engine) receiveRetry(now Time, a *arrival) error {
	cookie, err := wire.ParseCookie(a.body())
	if s := e.addressed(a); err == nil && s != nil && s.state == stateOpening && s.opening.cookie != cookie {
		s.life.retries.settle(now, &s.path.rtt, s.engine.shared)
		s.opening.cookie = cookie
		s.opening.askAgain(now)
		s.touch()
	}
	return err
}

func (e *Engine) receiveAccept(now Time, a *arrival) error {
	var accept wire.Accept
	if err := accept.Parse(a.body()); err != nil {
		return err
	}
	s := e.addressed(a)
	switch {
	case s == nil, s.state != stateOpening && s.packer.peerID != accept.Session:
		e.refuse(a.Addr, accept.Session, wire.RefuseUnwanted)
		return nil
	case s.state != stateOpening, s.opening.parameters != nil, len(e.halfOpen.byAddress[a.Remote]) > 0:
		// A duplicate; or the peer's own opening, which we accepted, goes first.
		return nil
	case s.opening.probe:
		e.refuse(a.Addr, accept.Session, wire.RefuseUnwanted)
		s.end(now)
		return nil
	}
	t := parameters{addr: a.Addr, peerID: accept.Session, maxMessage: accept.MaxMessage}
	if handshake := s.opening.handshake; handshake != nil {
		secrets, err := handshake.Finish(accept.Handshake)
		if err != nil {
			return err
		}
		if t.cipher, err = seal.NewCipher(secrets); err != nil {
			return err
		}
	}
	s.accepted(now, t)
	return nil
}

// openToSelf answers the session's own opening. What it sends, it then receives.
func (s *Session) openToSelf(now Time, addr packet.Addr) {
	t := parameters{addr: addr, peerID: s.id, maxMessage: uint32(s.engine.config.MaxMessage)}
	if !s.engine.config.Listen {
		s.fail(now, ErrRefused, nothingListens)
		return
	}
	if s.engine.config.Key != nil {
		var secret [seal.KeySize]byte
		_, _ = s.engine.random.Read(secret[:]) // ChaCha8 cannot fail.
		var err error
		if t.cipher, err = seal.NewCipher(seal.Secrets{Send: secret, Receive: secret}); err != nil {
			s.fail(now, ErrKey, err.Error())
			return
		}
	}
	s.accepted(now, t)
}

// accepted completes our own opening.
func (s *Session) accepted(now Time, t parameters) {
	route, err := s.engine.network.Route(t.addr)
	if errors.Is(err, packet.ErrPending) {
		s.awaitRoute(t)
		return
	} else if err != nil {
		s.engine.refuse(t.addr, t.peerID, wire.RefuseUnwanted)
		s.fail(now, err, "")
		return
	}
	s.establish(now, t, route)
	// The peer has no session until a packet confirms it.
	if s.out.queued() == 0 {
		s.life.ping()
	}
}

func (s *Session) establish(now Time, t parameters, route packet.Route) {
	s.addr, s.state, s.opening = t.addr, stateOpen, nil
	s.packer.establish(t)
	s.out.limitMessages(t.maxMessage)
	s.life.retries.settle(now, &s.path.rtt, s.engine.shared)
	s.life.open(now, s.packer.keyed(), s.id < t.peerID)
	s.path.open(now, route)
	s.in.setEvent(EventOpened, s.engine.config.Events)
	s.touch()
	s.progress()
	s.deliverable()
}

func (e *Engine) receiveRefuse(now Time, a *arrival, trust authenticity) error {
	refusal, err := wire.ParseRefusal(a.body())
	if err != nil {
		return err
	}
	if o := e.halfOpen.byID[a.header.Session]; o != nil && o.addr.Remote == a.Remote && trust == genuine {
		e.halfOpen.remove(o)
		if s := e.peers[keyOf(a.Addr)].between(a.Addr); s != nil && s.state == stateOpening {
			s.opening.askAgain(now)
			s.touch()
		}
		return nil
	}
	s := e.addressed(a)
	// Once accepted, a session can be refused only for its first packet, and the
	// refusal of an earlier copy of the opening must not end it.
	if s == nil || s.proven || s.state != stateOpening && refusal >= wire.RefuseKeyMissing {
		e.counters.Drops[DropStray]++
		return nil
	}
	detail, cause := explainRefusal(refusal, e.config.Kind)
	grace := longGrace
	if refusal == wire.RefuseKeyWrong || refusal == wire.RefuseKeyUnwanted {
		if s.opening.refused++; s.opening.refused < keyRefusals {
			return nil
		}
	} else if trust == genuine {
		grace = e.grace(shortGrace)
	}
	// After an Accept, this may be a late answer to an earlier Open, and our data may have been
	// delivered. A refusal of the session itself goes on answering our pings.
	switch u := &s.life.suspicion; {
	case s.state == stateOpening:
		s.suspect(now, grace, cause, detail)
	case !u.confirmed():
		s.suspect(now, max(grace, shortGrace), ErrReset, detail)
	case now >= u.endsAt.Add(-shortGrace/2):
		u.explain(cause, detail)
	}
	return nil
}
