package engine

import (
	"math"
	"time"

	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file passes the parts of a packet to the sending side, the receiving side and the path.

// receive takes an authentic packet, numbered n.
func (s *Session) receive(now Time, a *arrival, n number) {
	if s.in.stale(n) {
		s.counters.Drops[DropDuplicate]++
		return
	}
	var err error
	switch a.header.Type {
	case wire.TypeData:
		err = s.receiveData(now, a, n)
	case wire.TypeClose:
		err = s.receiveClose(now, a.body())
	case wire.TypeOffer:
		s.receiveOffer(a)
	case wire.TypeProof:
		err = s.receiveProofs(now, a)
	case wire.TypeRenewal:
		err = s.receiveRenewal(now, a)
	default:
		err = s.receiveProbe(now, a)
	}
	if err != nil {
		s.counters.Drops[DropImpossible]++
		return
	}
	if n > s.in.newest {
		s.heard(now, n)
	}
	s.counters.Received[a.Medium].count(len(a.bytes))
	switch {
	case s.active:
	case a.header.Type == wire.TypeData && s.quiet(now):
		s.schedule()
	default:
		s.touch()
	}
}

// quiet reports whether a data packet has left nothing to send yet, as is usual
// for a request or a reply.
func (s *Session) quiet(now Time) bool {
	return s.state == stateOpen && s.out.queued() == 0 && !s.ending.draining && s.in.quiet(now)
}

// heard notes the newest packet yet.
func (s *Session) heard(now Time, n number) {
	s.in.noteNewest(now, n)
	s.life.heard(now, &s.path.rtt, s.engine.shared)
	if !s.proven {
		s.proven = true
		s.progress()
	}
}

func (s *Session) receiveData(now Time, a *arrival, n number) error {
	d := &s.engine.incoming
	if err := d.Parse(a.body()); err != nil || s.state != stateOpen {
		return err
	}
	start := wire.Expand(d.Position, s.in.received)
	end := start + position(len(d.Payload))
	if end > s.in.credit.advertised {
		return ErrProtocol
	}
	if n > s.in.newestData {
		// Each data packet tells the peer's whole state, so only the newest counts.
		if !s.plausible(d) {
			return ErrProtocol
		}
		s.acknowledged(now, d)
		s.in.noteNewestData(now, n, d.Flags, end)
		if len(d.Payload) == 0 {
			// The first packet of a session confirms it, and is no keepalive.
			s.life.heardEmpty(d.Flags, a.header.ViaKernel && n > number(s.in.origin)+1)
			if d.Flags&wire.SharedMemory != 0 {
				s.takeAnnouncement()
			}
			if d.Flags&wire.Challenge != 0 && s.trust != nil {
				s.trust.challenged, s.trust.wantsProofs = true, true
				s.touch()
			}
		}
		if d.Flags&wire.Stalled != 0 {
			s.path.direct.suspect(now)
		}
	}
	s.in.acks.note(now, n, n > s.in.newest+1, d, a)
	if len(d.Payload) > 0 {
		s.noteInflow(d)
		s.path.noteDelivery(now)
		if s.in.store(start, d.Payload, a.placed, &s.counters) {
			s.parse(now)
		}
		if s.in.ranges.overdue() {
			s.in.acks.settleGap(now, true)
		}
		if (s.in.ranges.overdue() || s.engine.config.AckEveryPacket) && s.state == stateOpen {
			s.sendEmpty(now, s.path.chooseLane(now), 0)
		}
	}
	return nil
}

// plausible reports whether a correct peer's newest packet could acknowledge as d does.
func (s *Session) plausible(d *wire.Data) bool {
	return s.out.plausible(d) && s.path.flight.plausible(d, s.packer.last)
}

// acknowledged takes the plausible acknowledgement in the peer's newest packet.
func (s *Session) acknowledged(now Time, d *wire.Data) {
	o, p, e := &s.out, &s.path, s.engine
	acked, confirmed := o.expand(d)
	largest := p.flight.expand(d)
	newLargest := largest > p.flight.largest
	if o.takeWindow(now, acked, d.Window, largest) {
		p.noteProgress(now)
	} else if !newLargest && len(d.Ranges) == 0 {
		return
	}
	if newLargest {
		if s.life.idle && e.hasManyPeers() {
			e.keepAliveAnswers++
		}
		s.life.answered(largest)
		e.earnRetries()
	}
	o.confirm(confirmed)
	s.dequeue(acked)
	p.takeAck(d, acked, largest, s.packer.last)
	// A saturated delay says only that it was long.
	s.settleFlight(now, newLargest && d.Delay < math.MaxUint16, time.Duration(d.Delay)*time.Microsecond)
}

// settleFlight runs loss detection. If sample is set, the largest packet acknowledged
// gives a round trip, less the delay for which the peer held it.
func (s *Session) settleFlight(now Time, sample bool, delay time.Duration) {
	p, e := &s.path, s.engine
	outcome := ackOutcome{acked: s.out.acked, last: s.packer.last, backAt: e.absence.backAt, sample: sample, delay: delay}
	p.settle(now, &outcome, &s.out, e.config.PeerTimeout)
	if outcome.measured {
		e.health.RoundTrip = p.rtt.smoothed
	}
	s.out.limitUnasked(p.flight.bytes)
	if p.flight.empty() {
		s.life.nothingOutstanding()
	}
}

// parse hands on the records that have become whole, even if a bad one follows.
func (s *Session) parse(now Time) {
	r := &s.in
	parsed, complete, receipt := r.parsed, r.complete, r.receipt
	bad := r.passRecords(&s.engine.config, s.out.ended)
	s.counters.MessagesReceived += uint64(r.complete - complete)
	if r.receipt != receipt {
		s.progress()
	}
	if bad != nil {
		s.failAndClose(now, bad.cause, "the peer sent "+bad.detail, bad.status, bad.detail)
	}
	if r.parsed == parsed {
		return
	}
	if r.discarding || r.taken == r.complete {
		s.consume(r.parsed)
	}
	s.deliverable()
}

func unseal(cipher *seal.Cipher, a *arrival, n number) bool {
	if cipher == nil {
		return !a.header.Keyed && wire.ChecksumOK(a.bytes)
	}
	return a.header.Keyed && cipher.Open(a.bytes, int64(n))
}
