package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// longGrace is how long the peer gets to disprove bad news that anyone who
	// sees our packets could have forged, and shortGrace news signed with the
	// key, which another endpoint of the group might have been tricked into,
	// or ICMP about an opening, where no session is at stake.
	longGrace  = time.Second
	shortGrace = 500 * time.Millisecond

	nothingListens = "nothing is listening on that port"
	portClosed     = "the peer's port has closed: it exited or was killed, or a firewall now rejects it"
)

// doubt takes news that the session is over. Even with no grace it acts only at
// the next Expire, because the peer's last packets may wait in another medium.
func (s *Session) doubt(now Time, grace time.Duration, cause error, detail string) {
	l := &s.life
	if s.state == stateClosing {
		// All that we sent is settled, so a forgery can do no harm.
		s.end(now)
		return
	}
	l.hearsay = false
	at := now.Add(grace) + 1
	if at >= l.doubtEndsAt {
		return
	}
	l.doubtEndsAt, l.doubtedAt, l.suspicion, l.evidence = at, s.last, cause, detail
	if s.state == stateOpening {
		s.opening.retryAt = min(s.opening.retryAt, now.Add(s.retryLimit()))
	} else if grace > 0 {
		l.pingNow, l.viaKernel = true, true
	}
	s.touch()
}

// Fault takes word that a packet of ours did not arrive. It is believed only if
// it quotes a session id, which a stranger cannot guess.
func (e *Engine) Fault(now Time, f *packet.Fault) {
	e.catchUp()
	var quoted wire.Header
	p := e.peers[peerKey{f.Remote, f.Port}]
	if quoted.Parse(f.Quote) != nil || p == nil {
		return
	}
	s := p.knownAs(quoted.Session)
	if s == nil {
		s = p.opening()
		repeatedAccept := quoted.Type == wire.TypeAccept && e.offers.find(f.Remote, quoted.Session) != nil
		if s == nil || quoted.Session != s.id && !repeatedAccept {
			return
		}
	} else if !quoted.Type.InSession() {
		return
	}
	if f.Kind != packet.PortClosed {
		s.life.trouble = f.Err
	}
	switch opening := s.state == stateOpening; {
	case f.Kind == packet.Dropped:
	case s.validating(now):
		// A NAT that has given the peer a new port may well reject the old one.
	case opening && f.Kind == packet.PortClosed:
		s.doubt(now, e.grace(shortGrace), ErrRefused, nothingListens)
	case opening && f.Kind == packet.Unreachable:
		s.doubt(now, e.grace(shortGrace), ErrUnreachable, fmt.Sprintf("%v: the host is absent, or a firewall rejects the port", f.Err))
	case opening:
		s.doubt(now, 0, ErrUnreachable, f.Err.Error())
	case f.Kind == packet.PortClosed:
		l, grace := &s.life, e.grace(longGrace)
		unconfirmed := l.doubtEndsAt == Never || l.hearsay && wire.Expand(quoted.Number, s.last) <= l.doubtedAt
		// It is no refusal: the peer may have acted on what it got.
		s.doubt(now, grace, ErrReset, portClosed)
		// With a key, one report only starts probes. It takes another, about one of those.
		l.hearsay = grace > 0 && unconfirmed
		e.shared.noteClosed(now, s.remotePort(), grace > 0 && !l.hearsay)
	}
}

func (s *Session) remotePort() remotePort { return remotePort{s.engine.config.Network, s.addr.Remote} }

// heedClosedPort follows a ping's timeout. It takes up what other sessions have learnt of
// the peer's port since we heard from it.
func (s *Session) heedClosedPort(now Time) {
	l := &s.life
	news := s.engine.shared.closedPort(s.remotePort())
	if news.reportedAt <= l.heardAt || s.validating(now) {
		return
	}
	if l.doubtEndsAt == Never {
		// There is a grace even without a key, since one address may lead to several hosts.
		s.doubt(now, max(shortGrace, s.engine.grace(longGrace)), ErrReset, portClosed)
		l.hearsay = s.cipher != nil
	}
	l.hearsay = l.hearsay && news.confirmedAt <= l.heardAt
}

func (e *Engine) receiveReset(now Time, a *arrival, trust trust) {
	s := e.peers[keyOf(a.Addr)].knownAs(a.header.Session)
	if s == nil {
		e.counters.Drops[DropStray]++
		return
	}
	if trust == foreign {
		s.life.trouble = errForeignReset
		return
	}
	s.doubt(now, e.grace(shortGrace), ErrReset, "the peer restarted, or gave up on this session")
}

var errForeignReset = errors.New("something without our key reset the session; the peer may have restarted with another")

// grace returns keyed if we have a key. Without one, whoever could forge bad
// news could as well forge anything else.
func (e *Engine) grace(keyed time.Duration) time.Duration {
	if e.config.Key == nil {
		return 0
	}
	return keyed
}
