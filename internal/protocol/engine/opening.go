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
	cookie wire.Cookie
	// key and noise are nil without a key.
	key   *seal.Key
	noise *seal.Opening
	// handshake is set, with TLS, once the peer has accepted. accepted is what it then said.
	handshake *Handshake
	accepted  parameters
	startedAt Time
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
	switch {
	case o.parameters != nil:
		return Never
	case o.handshake != nil:
		return o.handshake.retryAt
	}
	return o.retryAt
}

// answered reports whether the peer has accepted.
func (o *opening) answered() bool { return o.parameters != nil || o.handshake != nil }

// stop ends any handshake. The receiver may be nil.
func (o *opening) stop() {
	if o != nil {
		o.handshake.stop()
	}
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
	// key is what the peer has shown to hold. tls is the outcome of a handshake in which we had role.
	key  *seal.Key
	tls  *HandshakeResult
	role role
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
	id := e.newID()
	o, err := e.newOpening(now, id, probe)
	if err != nil {
		return nil, err
	}
	s := e.newSession(now, to, id)
	s.opening = o
	return s, nil
}

func (e *Engine) newOpening(now Time, id wire.SessionID, probe bool) (o *opening, err error) {
	if o = (&opening{key: e.config.Keys.First(), startedAt: now, retryAt: now, probe: probe}); o.key != nil {
		o.noise, err = o.key.Open(id, e.config.Random)
	}
	return o, err
}

// reopen starts an opening afresh, under a new id. The time that it has left stays the same.
func (s *Session) reopen(now Time) {
	id := s.engine.newID()
	o, err := s.engine.newOpening(now, id, s.opening.probe)
	if err != nil {
		s.fail(now, ErrKey, err.Error())
		return
	}
	s.opening.stop()
	s.opening = o
	s.rename(id)
	s.touch()
}

func (s *Session) rename(id wire.SessionID) {
	delete(s.engine.sessions, s.id)
	s.id, s.engine.sessions[id] = id, s
}

// transmitOpening asks for a session. If the peer has asked first, it repeats
// our answer instead, so that the two sides never set up a session each.
func (s *Session) transmitOpening(now Time) {
	e, o := s.engine, s.opening
	if now < o.deadline() {
		return
	}
	if o.handshake != nil {
		if o.handshake.repeat(now) {
			s.life.timedOut(now)
		}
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
	open := wire.Open{Kind: e.config.Kind, TLS: e.config.TLS != nil, MaxMessage: uint32(e.config.MaxMessage), Cookie: o.cookie}
	if o.noise != nil {
		open.Handshake = o.noise.Hello
	}
	e.sendControl(s.addr, wire.TypeOpen, s.id, o.key, open.Append(nil))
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
		e.refuse(a.Addr, accept.Session, a.key, wire.RefuseUnwanted)
		return nil
	case s.state != stateOpening, s.opening.answered(), len(e.halfOpen.byAddress[a.Remote]) > 0:
		// A duplicate; or the peer's own opening, which we accepted, goes first.
		return nil
	}
	t := parameters{addr: a.Addr, peerID: accept.Session, maxMessage: accept.MaxMessage, key: s.opening.key}
	if e.config.TLS != nil {
		s.startHandshake(now, t)
		return nil
	}
	if noise := s.opening.noise; noise != nil {
		secrets, err := noise.Finish(accept.Handshake)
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
	t := parameters{addr: addr, peerID: s.id, maxMessage: uint32(s.engine.config.MaxMessage), key: s.opening.key}
	if !s.engine.config.Listen {
		s.fail(now, ErrRefused, nothingListens)
		return
	}
	if s.engine.sealed {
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
	if s.opening.probe {
		s.engine.refuse(t.addr, t.peerID, t.key, wire.RefuseUnwanted)
		s.end(now)
		return
	}
	route, err := s.engine.network.Route(t.addr)
	if errors.Is(err, packet.ErrPending) {
		s.awaitRoute(t)
		return
	} else if err != nil {
		s.engine.refuse(t.addr, t.peerID, t.key, wire.RefuseUnwanted)
		s.fail(now, err, "")
		return
	}
	s.establish(now, t, route)
	// A session with ourselves has had no handshake.
	s.VerifyServer()
	// The peer has no session until a packet confirms it.
	if s.out.queued() == 0 {
		s.life.ping()
	}
}

func (s *Session) establish(now Time, t parameters, route packet.Route) {
	s.opening.stop()
	s.addr, s.state, s.opening = t.addr, stateOpen, nil
	s.packer.establish(t)
	s.out.limitMessages(t.maxMessage)
	s.life.retries.settle(now, &s.path.rtt, s.engine.shared)
	s.life.open(now, s.packer.keyed(), s.id < t.peerID)
	s.path.open(now, route)
	s.establishTrust(now, t)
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
	if s == nil || s.proven || (s.state != stateOpening || s.opening.answered()) && refusal >= wire.RefuseKeyMissing {
		e.counters.Drops[DropStray]++
		return nil
	}
	detail, cause := explainRefusal(refusal, &e.config)
	grace := longGrace
	if refusal == wire.RefuseKeyWrong || refusal == wire.RefuseKeyUnwanted || refusal == wire.RefuseTLSMissing {
		if s.opening.refused++; s.opening.refused < keyRefusals {
			return nil
		}
	} else if trust == genuine {
		grace = s.grace(shortGrace)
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
