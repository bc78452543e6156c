package engine

import (
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// A lane that is wrongly left is soon taken again, but a size is not. At 30% loss these
// numbers of misses mislead once in 120 and once in 20 million probes.
const laneMisses, sizeMisses = 4, 14

// pathProbe finds out whether a test packet, one on the direct lane or of a certain size,
// reaches the peer. Silence proves nothing, since the peer may be slow or the network down.
// So from the second round on, a small reference packet follows it through the kernel. A miss
// is an echo which says that the reference packet arrived and the test packet did not.
type pathProbe struct {
	serial uint16
	// size is the test packet's, or zero for the smallest.
	size          int
	sentAt, dueAt Time
	// silent counts the rounds since an echo.
	silent, misses int
}

// echo is the answering side of a probe.
type echo struct {
	// seen is the last probe whose test packet arrived, and asked the last heard of.
	seen, asked uint16
	due         bool
}

func (t *pathProbe) running() bool { return t.dueAt != Never }

func (t *pathProbe) stop() { t.dueAt = Never }

// start does nothing to a running probe.
func (t *pathProbe) start(now Time, size int) {
	if !t.running() {
		// Zero is what the peer has seen before any probe.
		*t = pathProbe{serial: max(1, (t.serial+1)%checkSerial), size: size, dueAt: now}
	}
}

// postpone puts off the next round.
func (t *pathProbe) postpone(until Time) { t.dueAt = until }

// sent notes a round.
func (t *pathProbe) sent(now Time, rtt *roundTrip) {
	t.sentAt, t.dueAt = now, now.Add(rtt.backoff(t.silent, maxLaneRetry))
	t.silent++
}

// asks takes a Probe from the peer.
func (e *echo) asks(p wire.Probe) {
	e.asked, e.due = p.Serial, true
	if p.Test {
		e.seen = p.Serial
	}
}

// answer returns the body of the Echo that is due.
func (e *echo) answer(q wire.Question) wire.Probe {
	e.due = false
	return wire.Probe{Question: q, Test: e.seen == e.asked, Serial: e.asked}
}

func (p *path) probeFor(q wire.Question) *pathProbe {
	if q == wire.QuestionLane {
		return &p.direct.probe
	}
	return &p.mtu.probe
}

// echoed takes an Echo from the peer.
func (p *path) echoed(now Time, a *arrival, echo wire.Probe) {
	t := p.probeFor(echo.Question)
	switch {
	case echo.Serial&checkSerial != 0:
		p.checkEchoed(now, a, echo.Serial)
	case !t.running() || echo.Serial != t.serial:
	case echo.Test:
		p.conclude(now, echo.Question, true)
	case t.silent > 0:
		t.silent, t.misses = 0, t.misses+1
		t.dueAt = min(t.dueAt, now.Add(p.rtt.probeTimeout()))
		if t.misses >= [...]int{wire.QuestionLane: laneMisses, wire.QuestionSize: sizeMisses}[echo.Question] {
			p.conclude(now, echo.Question, false)
		}
	}
}

func (p *path) conclude(now Time, q wire.Question, arrives bool) {
	if q == wire.QuestionSize {
		p.mtu.conclude(now, arrives)
		return
	}
	// The test packets of a size took this lane too, so their misses say nothing.
	if p.direct.works && !arrives {
		p.mtu.restart(now, p.ceiling())
	}
	p.direct.conclude(now, arrives)
}

func (s *Session) transmitEchoes(now Time) {
	for q := range wire.Questions {
		if e := &s.path.echoes[q]; e.due {
			s.sendProbe(now, wire.TypeEcho, packet.Kernel, 0, e.answer(q))
		}
	}
}

func (s *Session) transmitProbes(now Time) {
	for q := range wire.Questions {
		t := s.path.probeFor(q)
		if now < t.dueAt {
			continue
		}
		// A peer that has been silent altogether is more likely busy, and pings see to that.
		if t.silent > 0 && s.life.heardAt <= t.sentAt {
			if wait := now.Sub(t.sentAt); t.silent > 1 && wait < maxLaneRetry {
				t.postpone(now.Add(wait))
				continue
			}
			if at := s.retryTime(now, t.sentAt); at > now {
				t.postpone(at)
				continue
			}
		}
		test := wire.Probe{Question: q, Test: true, Serial: t.serial}
		if q == wire.QuestionSize {
			// It travels alone, because a virtual link lets a batch past its MTU.
			s.engine.flush(now)
			s.sendProbe(now, wire.TypeProbe, s.path.chooseLane(now), t.size, test)
			s.engine.flush(now)
		} else {
			s.sendProbe(now, wire.TypeProbe, packet.Direct, 0, test)
		}
		if t.silent+t.misses > 0 {
			s.sendProbe(now, wire.TypeProbe, packet.Kernel, 0, wire.Probe{Question: q, Serial: t.serial})
		}
		t.sent(now, &s.path.rtt)
	}
}

// sendProbe pads the packet to size. Without room to send, it counts as lost.
func (s *Session) sendProbe(now Time, kind wire.Type, lane packet.Lane, size int, p wire.Probe) {
	if b := s.begin(now, kind, lane, max(wire.ProbeSize, size-s.packer.overhead())); b != nil {
		clear(b[wire.HeaderSize:])
		p.Append(body(b))
		s.finish(b)
	}
}

func (s *Session) receiveProbe(now Time, a *arrival) error {
	var p wire.Probe
	if err := p.Parse(a.body()); err != nil || s.state != stateOpen {
		return err
	}
	if a.header.Type == wire.TypeProbe {
		s.path.echoes[p.Question].asks(p)
	} else {
		s.path.echoed(now, a, p)
	}
	return nil
}
