package engine

import (
	"time"

	"github.com/srcp/srcp/internal/protocol/printable"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file checks certificates again, by a TLS handshake within the session. Its secrets stay as they are.

const (
	// renewalPeriod is the longest time between checks. It bounds how long a peer
	// stays that the tls.Config's callbacks would now refuse.
	renewalPeriod = time.Hour
	// renewalGap is the least time between the starts of two renewals. A server allows half of it.
	renewalGap = 500 * time.Millisecond
	// renewalSilence is how long a client waits for any word of a renewal, before it starts another.
	renewalSilence = 2 * time.Second
	// A certificate with more than earlyRenewal left is checked within its last tenth. The peer
	// mostly has its successor by then, and the session never pauses.
	earlyRenewal = 2 * time.Second
)

// Recheck has every peer show its certificate again, because the trusted authorities have changed.
func (e *Engine) Recheck(now Time) {
	e.trustChanges++
	for _, s := range e.timers {
		for r := range roles {
			if c := &s.trust.checks[r]; c.peer != nil {
				c.checkBy(now.Add(e.spread()))
				s.touch()
			}
		}
	}
}

// checkBy gives the peer a little time from then, before the session is suspended.
func (c *trustCheck) checkBy(at Time) {
	c.dueAt, c.validUntil = min(c.dueAt, at), min(c.validUntil, at.Add(renewalSilence))
}

// VerifyServer suspends a session that the peer opened, until it has also passed the checks for a
// server. Without TLS, or if it has passed them, it does nothing.
func (s *Session) VerifyServer() {
	if s.engine.config.TLS == nil || s.state != stateOpen {
		return
	}
	if c := &s.trust.checks[client]; c.peer == nil && c.validUntil == Never {
		s.demandProof(client)
	}
}

// VerifyServerName suspends a session until the peer has passed the checks for a server of that
// name, whatever it has passed before. Without TLS it does nothing.
func (s *Session) VerifyServerName(name string) {
	if s.engine.config.TLS != nil && s.state == stateOpen {
		s.trust.serverName = name
		s.trust.checks[client].handshake.stop()
		s.demandProof(client)
	}
}

// takeCertificate follows a handshake in which we had role r.
func (s *Session) takeCertificate(now Time, r role, result *HandshakeResult) {
	e, t := s.engine, s.trust
	c := &t.checks[r]
	c.peer = result.State
	if t.shown == nil || t.shownAs == r || len(t.shown.PeerCertificates) == 0 && r == client {
		t.shown, t.shownAs = result.State, r
	}
	early := func(d time.Duration) time.Duration { return d - time.Duration(e.random.Uint64()%uint64(d/10)) }
	c.settle(Never, Never)
	if left := result.Lifetime; left > earlyRenewal {
		c.settle(result.at.Add(early(min(left, 2*renewalPeriod))), result.at.Add(min(left, 2*renewalPeriod)))
	} else if left > 0 {
		c.settle(result.at.Add(left), result.at.Add(left))
	}
	if c.checkBy(now.Add(early(renewalPeriod))); result.trustChanges != e.trustChanges {
		c.checkBy(now)
	}
	s.tookProof(now)
}

func (s *Session) newRenewal(now Time, r role, serial uint32) {
	c := &s.trust.checks[r]
	c.handshake.stop()
	request := HandshakeRequest{Client: r == client, Addr: s.addr, ServerName: s.trust.serverName, Binding: s.packer.cipher.Binding(), Previous: c.peer}
	c.serial, c.startedAt = serial, now
	c.handshake = s.engine.start(now, &Handshake{HandshakeRequest: request, session: s, serial: serial, firstWait: s.path.rtt.probeTimeout()})
}

// startRenewal does nothing while one is under way, or has just been.
func (s *Session) startRenewal(now Time) {
	if c := &s.trust.checks[client]; !c.handshake.running() && (c.serial == 0 || now.Sub(c.startedAt) >= renewalGap) {
		s.newRenewal(now, client, c.serial+1)
	}
}

func (s *Session) repeatRenewal(now Time) {
	if h := s.trust.checks[client].handshake; h.running() && h.repeat(now) && h.repeats >= leastPings && now.Sub(h.heardAt) > renewalSilence {
		h.stop()
	}
}

func (s *Session) receiveRenewal(now Time, a *arrival) error {
	var p wire.Piece
	if p.Parse(a.body()) != nil || s.engine.config.TLS == nil {
		return ErrProtocol
	}
	if s.state != stateOpen {
		return nil
	}
	r := client
	if p.Flags&wire.FromClient != 0 {
		r = server
	}
	c := &s.trust.checks[r]
	// A side that only dials may have nothing to show as a server.
	mayServe := r == server && (c.peer != nil || s.engine.config.Kind == wire.Messages)
	if mayServe && p.Serial > c.serial && p.Offset == 0 && len(p.Bytes) > 0 && (c.serial == 0 || now.Sub(c.startedAt) >= renewalGap/2) {
		if c.handshake.stop(); s.engine.makeRoomForHandshake(now, s.addr.Remote.Addr()) {
			s.newRenewal(now, server, p.Serial)
		}
	}
	if h := c.handshake; h != nil && h.serial == p.Serial {
		return h.receive(now, &p)
	}
	return nil
}

func (s *Session) finishRenewal(now Time, h *Handshake, step HandshakeStep) {
	switch {
	case step.Err != nil:
		s.distrust(now, tlsError{step.Err}, printable.Line(step.Err.Error()))
	case h.Client:
		s.trust.checks[client].handshake = nil
		s.takeCertificate(now, client, step.Result)
	default:
		// The handshake stays, so that its last bytes can be repeated.
		s.takeCertificate(now, server, step.Result)
	}
}
