package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// validationRounds of probes must be echoed. Each serial has only 15 random bits, which
	// a peer that forges a victim's address could guess in the end.
	validationRounds = 2
	// validationRetry is the least time between unanswered probes, and between new candidates.
	validationRetry = 10 * time.Millisecond
	// oldPathGrace is the least time that the old address gets to show that it still works.
	oldPathGrace = 50 * time.Millisecond
	// candidateLife is how long a candidate lasts without a packet. It outlasts maxRetry.
	candidateLife = time.Second
)

// migration validates an address from which the peer's packets have begun to come, as
// in RFC 9000, section 8.2. Until it succeeds, those packets draw at most one probe each,
// which is no longer than they are, and are otherwise dropped.
type migration struct {
	candidate packet.Addr
	// newest is the session's when the validation began. Any later packet from the old
	// address ends it, so a copy of a packet cannot draw a session away from its sender.
	newest number
	// highest is the last packet from a candidate, which a replay cannot exceed.
	highest                      number
	startedAt, heardAt, probedAt Time
	// serial is that of the probe that awaits its echo, or zero. Echoes of previous may still come.
	serial, previous uint16
	rounds           int
	// done is set once a message session's route leads to the candidate, to tell it why it fails.
	done bool
}

// validating reports whether the peer may have moved. newest is the session's highest
// packet number. The receiver may be nil.
func (m *migration) validating(now Time, newest number) bool {
	return m != nil && m.newest == newest && now.Sub(m.heardAt) < candidateLife
}

// receiveElsewhere takes a packet for the session that is not from the peer's address.
func (s *Session) receiveElsewhere(now Time, a *arrival) {
	s.engine.counters.Drops[DropStray]++
	m, n := s.migration, wire.Expand(a.header.Number, s.in.newest)
	// A packet that bypassed the firewall gets no answer, which would open a stateful one.
	if !a.header.ViaKernel || a.Medium != packet.Socket || n <= s.in.newest || !unseal(s.packer.cipher, a, n) {
		return
	}
	validating := m.validating(now, s.in.newest)
	switch {
	case validating && n <= m.highest:
		return
	case validating && m.candidate.Remote == a.Remote:
	case m != nil && now.Sub(m.startedAt) < validationRetry:
		return
	default:
		if m == nil {
			m = new(migration)
			s.migration = m
		}
		*m = migration{candidate: a.Addr, newest: s.in.newest, startedAt: now, probedAt: now.Add(-validationRetry)}
		s.life.pingViaKernel()
	}
	m.highest, m.heardAt = n, now
	if a.header.Type == wire.TypeEcho {
		m.takeEcho(now, a.body())
	}
	switch {
	case m.rounds < validationRounds && now.Sub(m.probedAt) >= validationRetry:
		s.probeCandidate(now)
	case m.rounds == validationRounds && s.state == stateClosing && a.header.Type == wire.TypeClose:
		s.receive(now, a, n)
	}
	s.touch()
}

func (m *migration) takeEcho(now Time, body []byte) {
	var echo wire.Probe
	if echo.Parse(body) != nil || echo.Question != wire.QuestionSize || echo.Serial&checkSerial == 0 || m.serial == 0 {
		return
	}
	switch echo.Serial {
	case m.serial:
		m.rounds, m.probedAt = m.rounds+1, now.Add(-validationRetry)
	case m.previous:
		return
	default:
		// A guess costs all that was gained.
		m.rounds = 0
	}
	m.previous, m.serial = m.serial, 0
}

// probeCandidate asks the size question, so that it cannot be mistaken for a kernel check.
func (s *Session) probeCandidate(now Time) {
	e, m := s.engine, s.migration
	if m.probedAt = now; m.serial == 0 {
		m.serial = checkSerial | uint16(e.random.Uint64())
	}
	h := s.packer.header(wire.TypeProbe, packet.Kernel, s.packer.overhead()+wire.ProbeSize)
	e.control = slices.Grow(e.control[:0], h.Length)[:h.Length]
	s.packer.start(e.control, &h)
	probe := wire.Probe{Question: wire.QuestionSize, Serial: m.serial}
	probe.Append(body(e.control))
	s.packer.protect(e.control)
	e.network.Send(m.candidate, e.control)
	s.counters.Sent[packet.Socket].count(h.Length)
	e.unflushed, e.answered = true, true
}

// echoWhileClosing lets the peer validate our new address, and so take our Close.
func (s *Session) echoWhileClosing(now Time, a *arrival, n number) {
	var p wire.Probe
	if n > s.in.newest && p.Parse(a.body()) == nil && p.Serial&checkSerial != 0 {
		s.sendProbe(now, wire.TypeEcho, packet.Kernel, 0, wire.Probe{Question: p.Question, Serial: p.Serial})
	}
}

// migrateIfValid needs no timer: the unanswered packets to the old address keep it running.
func (s *Session) migrateIfValid(now Time) {
	m := s.migration
	if !m.validating(now, s.in.newest) || m.rounds < validationRounds || m.done ||
		now.Sub(m.startedAt) < max(oldPathGrace, 3*s.path.rtt.probeTimeout()) {
		return
	}
	route, err := s.engine.network.Route(m.candidate)
	if errors.Is(err, packet.ErrPending) {
		return
	} else if err != nil {
		s.life.noteSoftError(err)
		s.migration = nil
		return
	}
	s.path.replaceRoute(route)
	m.done = true
	if s.engine.config.Kind == wire.Stream {
		s.follow(now, m.candidate)
	} else if s.state == stateOpen {
		// The program knows its peers by address, so the session cannot go on under another.
		change := fmt.Sprintf("address changed from %v to %v, as when a NAT forgets a mapping: send again, or use a stream, which follows", s.addr.Remote, m.candidate.Remote)
		s.failAndClose(now, ErrReset, "the peer's "+change, wire.StatusAborted, "your "+change)
	}
}

// follow moves a stream to its peer's new address.
func (s *Session) follow(now Time, to packet.Addr) {
	e, old := s.engine, s.peer
	s.path.migrate(now, to.Remote.Addr() == s.addr.Remote.Addr(), s.packer.last)
	old.sessions = without(old.sessions, s)
	e.forgetIfIdle(old)
	s.addr, s.migration, e.lastSent = to, nil, nil
	e.attach(s)

	s.life.answered(s.packer.last + 1)
	s.life.heard(now, &s.path.rtt, e.shared)
	// The ping's answer shows what was lost meanwhile.
	s.life.ping()
}
