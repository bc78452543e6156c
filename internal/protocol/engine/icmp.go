package engine

import (
	"fmt"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// Fault takes a report, from ICMP or our own kernel, that a packet of ours did not arrive.
// It is believed only if it quotes a session id, which an off-path attacker cannot guess.
func (e *Engine) Fault(now Time, f *packet.Fault) {
	e.applyDeferredAck()
	var quoted wire.Header
	p := e.peers[peerKey{f.Remote, f.Port}]
	if p != nil && f.Kind == packet.LinkClosed {
		for _, s := range p.sessions {
			s.linkClosed()
		}
	}
	if quoted.Parse(f.Quote) != nil || p == nil {
		return
	}
	s := p.knownAs(quoted.Session)
	if s == nil {
		s = p.opening()
		repeatedAccept := quoted.Type == wire.TypeAccept && e.halfOpen.find(f.Remote, quoted.Session) != nil
		if s == nil || quoted.Session != s.id && !repeatedAccept && p.handshakingWith(quoted.Session) == nil {
			return
		}
	} else if !quoted.Type.InSession() {
		return
	}
	if f.Kind != packet.PortClosed {
		s.life.noteSoftError(f.Err)
	}
	switch opening := s.state == stateOpening; {
	case f.Kind == packet.Dropped:
	case s.migration.validating(now, s.in.newest):
		// A NAT that has given the peer a new port may well reject the old one.
	case opening && f.Kind == packet.PortClosed:
		s.suspect(now, s.grace(shortGrace), ErrRefused, nothingListens)
	case opening && f.Kind == packet.Unreachable:
		s.suspect(now, s.grace(shortGrace), ErrUnreachable, fmt.Sprintf("%v: the host is absent, or a firewall rejects the port", f.Err))
	case opening && quoted.Type == wire.TypeHandshake:
		// It may have been too long for the route, and its repeats are short.
	case opening:
		s.suspect(now, 0, ErrUnreachable, f.Err.Error())
	case f.Kind == packet.PortClosed:
		u, grace := &s.life.suspicion, s.grace(longGrace)
		if s.life.linkClosed {
			grace = 0
		}
		confirmed := u.confirmedBy(wire.Expand(quoted.Number, s.packer.last))
		// It is no refusal: the peer may have acted on what it got.
		s.suspect(now, grace, ErrReset, portClosed)
		// With a key, one report only starts probes. It takes another, about one of those.
		u.setUnconfirmed(grace > 0 && !confirmed)
		e.shared.noteClosed(now, s.remotePort(), grace > 0 && confirmed)
	}
}

func (s *Session) remotePort() remotePort { return remotePort{s.engine.config.Network, s.addr.Remote} }

// checkClosedPort follows a ping's timeout. It takes up what other sessions have learnt of
// the peer's port since we heard from it.
func (s *Session) checkClosedPort(now Time) {
	l, u := &s.life, &s.life.suspicion
	report := s.engine.shared.closedPort(s.remotePort())
	if report.reportedAt <= l.heardAt || s.migration.validating(now, s.in.newest) {
		return
	}
	if !u.active() {
		// There is a grace even without a key, since one address may lead to several hosts.
		s.suspect(now, max(shortGrace, s.grace(longGrace)), ErrReset, portClosed)
		u.setUnconfirmed(s.packer.keyed())
	}
	u.setUnconfirmed(u.unconfirmed && report.confirmedAt <= l.heardAt)
}
