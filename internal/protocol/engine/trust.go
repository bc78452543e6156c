package engine

import (
	"crypto/tls"
	"fmt"
	"time"

	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// checkGap is the time between two requests that the peer show its credentials again.
	checkGap = 100 * time.Millisecond
	// Checks that fall due together are spread over checkSpread times the number of sessions.
	// It is about what a TLS handshake costs on a busy machine.
	checkSpread = 2 * time.Millisecond
)

// role is our part in a TLS handshake. As its client we can start another. As its server, and
// with keys, we must challenge the peer.
type role uint8

const (
	client role = iota
	server
	roles
)

// trust is what the peer of a sealed session has shown, and for how long that is good. Once it
// is not, the session is suspended: no data passes until the peer has shown something that is.
type trust struct {
	// key is the one on which the session rests: the earliest of ours that the peer holds.
	key        *seal.Key
	serverName string
	// shown is what Session.TLS returns, and shownAs our role in its handshake.
	shown   *tls.ConnectionState
	shownAs role
	checks  [roles]trustCheck
	// challenged is set while the peer's Challenge awaits our answer.
	challenged bool
	// wantsProofs is set once it has sent one, which shows that it understands a Proof packet.
	wantsProofs bool
}

// trustCheck is the proof that the peer gives when we have one role.
type trustCheck struct {
	// dueAt is when to ask for it next, and validUntil when the last one runs out.
	dueAt, validUntil Time
	// challenge is the packet with our last Challenge, or zero. ignored counts those
	// that were acknowledged, and suspended is how long we have waited past validUntil.
	challenge number
	ignored   int
	suspended time.Duration

	// peer is the outcome of the last handshake, or nil. The rest is for the next.
	peer      *tls.ConnectionState
	handshake *Handshake
	serial    uint32
	startedAt Time
}

func newTrust() *trust {
	t := new(trust)
	for r := range roles {
		t.checks[r].settle(Never, Never)
	}
	return t
}

// settle follows a good proof.
func (c *trustCheck) settle(dueAt, validUntil Time) {
	c.dueAt, c.validUntil, c.challenge, c.ignored, c.suspended = dueAt, validUntil, 0, 0, 0
}

// stop ends any handshakes. The receiver may be nil.
func (t *trust) stop() {
	if t != nil {
		t.checks[client].handshake.stop()
		t.checks[server].handshake.stop()
	}
}

func (t *trust) validUntil() Time {
	return min(t.checks[client].validUntil, t.checks[server].validUntil)
}

// trustDeadline is when reviewTrust is next needed.
func (s *Session) trustDeadline() Time {
	t := s.trust
	if t == nil {
		return Never
	}
	at := min(t.checks[client].dueAt, t.checks[server].dueAt)
	if h := t.checks[client].handshake; h != nil {
		at = min(at, h.retryAt)
	}
	if !s.Suspended() {
		at = min(at, t.validUntil())
	}
	return at
}

// Suspended reports whether data waits for the peer to show a key or certificate.
func (s *Session) Suspended() bool { return s.out.suspended }

// TLS returns the peer's identity, or nil without TLS. It must not be changed.
func (s *Session) TLS() *tls.ConnectionState {
	if s.trust == nil {
		return nil
	}
	return s.trust.shown
}

func (s *Session) establishTrust(now Time, t parameters) {
	if t.key != nil {
		s.trust.key = t.key
		s.reviewKey(now)
	} else if t.tls != nil {
		s.takeCertificate(now, t.role, t.tls)
	}
}

// demandProof suspends the session until the peer has given the proof for a role.
func (s *Session) demandProof(r role) {
	c := &s.trust.checks[r]
	c.dueAt, c.validUntil = 0, 0
	s.out.suspend()
	s.touch()
}

// tookProof resumes the session, unless another proof is still owed.
func (s *Session) tookProof(now Time) {
	if s.Suspended() && now < s.trust.validUntil() {
		s.out.resume()
		s.life.ping()
		s.progress()
	}
	s.touch()
}

// spread returns a random delay, so that the sessions do not all begin a check at once.
func (e *Engine) spread() time.Duration {
	return time.Duration(e.random.Uint64() % uint64(checkSpread*time.Duration(len(e.sessions))+1))
}

// reviewTrust does what is due. It may close the session.
func (s *Session) reviewTrust(now Time) {
	t := s.trust
	if t.challenged {
		if t.challenged = false; t.key != nil {
			s.sendProofs(now)
		} else if t.checks[client].peer != nil {
			s.startRenewal(now)
		}
	}
	if now < s.trustDeadline() {
		return
	}
	if now >= t.validUntil() {
		s.out.suspend()
	}
	s.repeatRenewal(now)
	for r := range roles {
		if s.state == stateOpen && now >= t.checks[r].dueAt {
			s.askForProof(now, r)
		}
	}
}

func (s *Session) askForProof(now Time, r role) {
	c, timeout := &s.trust.checks[r], s.engine.config.PeerTimeout
	// Counting the requests, and not the time, leaves out our own absences.
	if c.dueAt = now.Add(checkGap); now >= c.validUntil {
		c.suspended += checkGap
	}
	switch {
	case c.suspended > timeout && s.life.stalled():
		// A peer that cannot be reached has had no chance to show anything.
		s.fail(now, ErrTimeout, fmt.Sprintf("no answer for %v", timeout))
	case c.suspended > timeout && s.trust.key != nil:
		s.distrust(now, ErrKey, keyRemoved)
	case c.suspended > timeout:
		s.distrust(now, ErrTLS, fmt.Sprintf("no valid certificate was shown for %v", timeout))
	case r == client:
		s.startRenewal(now)
	case c.handshake.running(), c.challenge > s.path.flight.largest:
		// Pings repeat until the last one is acknowledged, within the retry budget.
	case s.trust.key == nil || s.keepsChallenging(now):
		if s.life.pingViaKernel(); s.transmitPing(now, wire.Challenge) {
			c.challenge = s.packer.last
		}
	}
}

// distrust ends a session whose peer has no valid key or certificate.
func (s *Session) distrust(now Time, cause error, detail string) {
	e := s.engine
	refusal := Refusal{s.addr.Remote, RefusedKey, detail}
	reason := "your key is not accepted any more"
	if e.config.TLS != nil {
		refusal.Cause, reason = RefusedTLS, "the session's certificates are not accepted"
	}
	e.noteRefusal(s.packer.peerID, refusal)
	s.failAndClose(now, cause, detail, wire.StatusUntrusted, reason)
}

// untrusted is the cause of a Close with the status Untrusted.
func (e *Engine) untrusted() error {
	if e.config.TLS != nil {
		return ErrTLS
	}
	return ErrKey
}
