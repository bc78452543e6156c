package engine

import (
	"errors"
	"time"
)

const (
	// A grace period is how long the peer gets to disprove a suspected failure. longGrace is
	// for a report that anyone who sees our packets could have forged. shortGrace is for one
	// signed with the key, which another endpoint of the group might have been tricked into
	// sending, and for an ICMP error about an opening, where no session is at stake.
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

func (e *Engine) receiveReset(now Time, a *arrival, trust authenticity) {
	p := e.peers[keyOf(a.Addr)]
	if s := p.handshakingWith(a.header.Session); s != nil && trust == genuine {
		// The peer has restarted, or needed the room. Nothing has been sent that could arrive twice.
		s.reopen(now)
		return
	}
	s := p.knownAs(a.header.Session)
	if s == nil {
		e.counters.Drops[DropStray]++
		return
	}
	if trust == foreign {
		s.life.noteSoftError(errForeignReset)
		return
	}
	s.suspect(now, s.grace(shortGrace), ErrReset, "the peer restarted, or gave up on this session")
}

var errForeignReset = errors.New("something without our key reset the session; the peer may have restarted with another")

// grace returns the grace period for a report. keyed is the one for a session with a shared key.
func (s *Session) grace(keyed time.Duration) time.Duration {
	switch c := &s.engine.config; {
	case c.Keys != nil:
		return keyed
	case c.TLS != nil && s.state != stateOpening:
		// Nothing outside a session is signed.
		return longGrace
	}
	// Whoever could forge the report could as well forge anything else, or spoil the handshake.
	return 0
}
