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

// suspicion is a failure that an ICMP error, a Reset or a Refuse has reported, and that
// the peer may yet disprove, since such packets can be forged or stale.
type suspicion struct {
	// The session fails with cause and detail at endsAt, unless the peer first acknowledges
	// a packet later than after. endsAt is Never while nothing is suspected.
	endsAt Time
	after  number
	cause  error
	detail string
	// unconfirmed keeps the session from failing, until a second ICMP error comes.
	unconfirmed bool
}

func (u *suspicion) active() bool { return u.endsAt != Never }

// confirmed reports whether the session fails if the peer stays silent.
func (u *suspicion) confirmed() bool { return u.active() && !u.unconfirmed }

func (u *suspicion) deadline() Time {
	if u.unconfirmed {
		return Never
	}
	return u.endsAt
}

// raise takes a report, and says whether it brings the end forward. last is the last packet sent.
func (u *suspicion) raise(endsAt Time, last number, cause error, detail string) (sooner bool) {
	if u.unconfirmed = false; endsAt >= u.endsAt {
		return false
	}
	*u = suspicion{endsAt: endsAt, after: last, cause: cause, detail: detail}
	return true
}

// confirmedBy reports whether an ICMP error about packet n would be a second, independent one.
func (u *suspicion) confirmedBy(n number) bool { return u.active() && (!u.unconfirmed || n > u.after) }

func (u *suspicion) setUnconfirmed(unconfirmed bool) { u.unconfirmed = unconfirmed }

// explain replaces the reason, but not the time.
func (u *suspicion) explain(cause error, detail string) { u.cause, u.detail = cause, detail }

// answered notes that the peer has acknowledged packet n.
func (u *suspicion) answered(n number) {
	if n > u.after {
		u.endsAt, u.unconfirmed = Never, false
	}
}

func (u *suspicion) postpone(d time.Duration) {
	if u.active() {
		u.endsAt = u.endsAt.Add(d)
	}
}

// suspect takes a report that the session is over. Even with no grace period it acts only at
// the next Expire, because the peer's last packets may wait in another medium.
func (s *Session) suspect(now Time, grace time.Duration, cause error, detail string) {
	l := &s.life
	if s.state == stateClosing {
		// All that we sent is settled, so a forgery can do no harm.
		s.end(now)
		return
	}
	if !l.suspicion.raise(now.Add(grace)+1, s.packer.last, cause, detail) {
		return
	}
	if s.state == stateOpening {
		s.opening.repeatBy(now.Add(l.retryLimit(&s.path.flight, &s.engine.config)))
	} else if grace > 0 {
		l.pingViaKernel()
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
		s.life.noteTrouble(f.Err)
	}
	switch opening := s.state == stateOpening; {
	case f.Kind == packet.Dropped:
	case s.migration.validating(now, s.in.newest):
		// A NAT that has given the peer a new port may well reject the old one.
	case opening && f.Kind == packet.PortClosed:
		s.suspect(now, e.grace(shortGrace), ErrRefused, nothingListens)
	case opening && f.Kind == packet.Unreachable:
		s.suspect(now, e.grace(shortGrace), ErrUnreachable, fmt.Sprintf("%v: the host is absent, or a firewall rejects the port", f.Err))
	case opening:
		s.suspect(now, 0, ErrUnreachable, f.Err.Error())
	case f.Kind == packet.PortClosed:
		u, grace := &s.life.suspicion, e.grace(longGrace)
		confirmed := u.confirmedBy(wire.Expand(quoted.Number, s.packer.last))
		// It is no refusal: the peer may have acted on what it got.
		s.suspect(now, grace, ErrReset, portClosed)
		// With a key, one report only starts probes. It takes another, about one of those.
		u.setUnconfirmed(grace > 0 && !confirmed)
		e.shared.noteClosed(now, s.remotePort(), grace > 0 && confirmed)
	}
}

func (s *Session) remotePort() remotePort { return remotePort{s.engine.config.Network, s.addr.Remote} }

// heedClosedPort follows a ping's timeout. It takes up what other sessions have learnt of
// the peer's port since we heard from it.
func (s *Session) heedClosedPort(now Time) {
	l, u := &s.life, &s.life.suspicion
	report := s.engine.shared.closedPort(s.remotePort())
	if report.reportedAt <= l.heardAt || s.migration.validating(now, s.in.newest) {
		return
	}
	if !u.active() {
		// There is a grace even without a key, since one address may lead to several hosts.
		s.suspect(now, max(shortGrace, s.engine.grace(longGrace)), ErrReset, portClosed)
		u.setUnconfirmed(s.packer.keyed())
	}
	u.setUnconfirmed(u.unconfirmed && report.confirmedAt <= l.heardAt)
}

func (e *Engine) receiveReset(now Time, a *arrival, trust trust) {
	s := e.peers[keyOf(a.Addr)].knownAs(a.header.Session)
	if s == nil {
		e.counters.Drops[DropStray]++
		return
	}
	if trust == foreign {
		s.life.noteTrouble(errForeignReset)
		return
	}
	s.suspect(now, e.grace(shortGrace), ErrReset, "the peer restarted, or gave up on this session")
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
