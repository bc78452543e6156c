package engine

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// reorderPackets is how many later packets prove one lost on a path that has
	// not reordered (RFC 9002, section 6.1.1).
	reorderPackets = 3
	// reorderMemory is how many real losses it takes to forget that it has.
	reorderMemory = 64
	// maxReorderWait keeps a path that reorders from repairing slower than a ping.
	maxReorderWait = 2 * ackDelay
)

// sentPacket is a packet that awaits acknowledgement. A ping has size zero.
type sentPacket struct {
	number number
	sentAt Time
	span   span
	size   int32
	// again marks a retransmission, and settled a packet delivered or lost.
	again, settled bool
}

// flight is the packets that are out, and what the peer last said of them.
type flight struct {
	packets    queue[sentPacket]
	bytes      int
	lastSentAt Time

	largest number
	ranges  []span
	marks   uint8
	// lossAt is when an overtaken packet has waited long enough to count as lost.
	lossAt Time
	// reorderWait is added to that wait until reorderLosses more have been lost.
	reorderWait   time.Duration
	reorderLosses int
	// doubtful are the recent losses that may yet turn out to be reordering, oldest first.
	doubtful []doubtfulLoss
}

// doubtfulLoss is the bytes of a packet that was taken for lost when last was the last one sent.
type doubtfulLoss struct {
	span span
	last number
}

func (f *flight) add(p sentPacket) {
	f.packets.push(p)
	f.bytes += int(p.size)
	f.lastSentAt = p.sentAt
}

// covers reports whether the peer holds all of s.
func (f *flight) covers(s span, acked position) bool {
	if s.end <= acked {
		return true
	}
	i := sort.Search(len(f.ranges), func(i int) bool { return f.ranges[i].end >= s.end })
	return i < len(f.ranges) && f.ranges[i].start <= s.start
}

// ackOutcome sums up the packets that one acknowledgement delivers.
type ackOutcome struct {
	// sample is set if the acknowledgement names a new largest packet, which the
	// peer had held for delay.
	sample bool
	delay  time.Duration

	packets, bytes int
	newest         number
}

// expand returns the counts in an acknowledgement at their full width.
func (s *Session) expand(d *wire.Data) (acked position, largest number, confirmed int64) {
	o, origin := &s.out, s.engine.config.Origin
	return wire.Expand(d.Received, o.acked), wire.Expand(d.Largest, s.flight.largest), wire.Expand(d.Messages, origin+o.confirmed) - origin
}

// plausible reports whether a correct peer's newest packet could acknowledge as d does.
func (s *Session) plausible(d *wire.Data) bool {
	o := &s.out
	acked, largest, confirmed := s.expand(d)
	highest := acked
	if len(d.Ranges) > 0 {
		highest += position(d.Ranges[len(d.Ranges)-1].End)
	}
	return acked >= o.acked && highest <= o.next && largest >= s.flight.largest && largest <= s.last &&
		confirmed >= o.confirmed && confirmed <= o.messages && (acked != o.end || confirmed == o.messages) &&
		d.Window <= math.MaxInt32
}

// acknowledged takes the plausible acknowledgement in the peer's newest packet.
func (s *Session) acknowledged(now Time, d *wire.Data) {
	o, f := &s.out, &s.flight
	acked, largest, confirmed := s.expand(d)
	if largest >= o.yielded {
		o.limit = max(acked+position(d.Window), o.next)
	}
	if acked > o.acked {
		s.life.futile, s.ending.movedAt = 0, now
		s.path.noteDelivery(now)
	} else if largest == f.largest && len(d.Ranges) == 0 {
		return
	}

	outcome := ackOutcome{sample: largest > f.largest, delay: time.Duration(d.Delay) * time.Microsecond}
	if outcome.sample {
		if s.life.idle && len(s.engine.sessions) >= crowd {
			s.engine.keptAlive++
		}
		s.life.answered(largest)
		s.engine.earnRetries()
	}
	// A saturated delay says only that it was long.
	outcome.sample = outcome.sample && d.Delay < math.MaxUint16
	f.largest, f.ranges, o.confirmed = largest, f.ranges[:0], confirmed
	for _, r := range d.Ranges {
		f.ranges = append(f.ranges, span{acked + position(r.Start), acked + position(r.End)})
	}
	s.dequeue(acked)
	if d.Marks != f.marks {
		f.marks = d.Marks
		s.congestion.marked(largest, s.last)
	}
	s.settleFlight(now, &outcome)
}

// settleFlight finds out which packets are delivered and which lost.
func (s *Session) settleFlight(now Time, outcome *ackOutcome) {
	f := &s.flight
	inFlight := f.bytes
	f.lossAt = Never
	s.settleRun(outcome)
	s.settleDelivered(now, outcome)
	s.settleDoubtful()
	s.settleLost(now)
	for f.packets.len() > 0 && f.packets.at(0).settled {
		f.packets.pop()
	}
	if f.packets.len() == 0 {
		s.out.unasked, s.life.unanswered = 0, 0
	}
	if outcome.packets > 0 {
		s.congestion.delivered(outcome, inFlight, s.path.size)
	}
}

// settleRun is the short way for the oldest packets, as far as they were simply delivered.
func (s *Session) settleRun(outcome *ackOutcome) {
	f := &s.flight
	count, bytes := 0, 0
	for ; count < f.packets.len(); count++ {
		p := f.packets.at(count)
		if p.settled || p.size == 0 || p.number >= f.largest || p.span.end > s.out.acked {
			break
		}
		bytes += int(p.size)
		outcome.newest, s.life.futile = p.number, 0
		s.path.delivered(int(p.size))
	}
	f.packets.drop(count)
	f.bytes -= bytes
	outcome.packets, outcome.bytes = count, bytes
}

func (s *Session) settleDelivered(now Time, outcome *ackOutcome) {
	f := &s.flight
	for i := range f.packets.len() {
		p := f.packets.at(i)
		beyond := p.number > f.largest
		if p.settled {
			continue
		}
		if beyond && (p.size == 0 || !f.covers(p.span, s.out.acked)) {
			return
		}
		if p.size > 0 && !beyond && !f.covers(p.span, s.out.acked) {
			continue
		}
		p.settled = true
		if p.number == f.largest && outcome.sample {
			s.sampleRoundTrip(now, p.sentAt, outcome.delay)
		}
		if p.size == 0 {
			continue
		}
		f.bytes -= int(p.size)
		if beyond && p.again {
			// The bytes got there before this copy did.
			continue
		}
		outcome.packets++
		outcome.bytes += int(p.size)
		outcome.newest = p.number
		s.life.futile = 0
		s.path.delivered(int(p.size))
	}
}

// sampleRoundTrip takes the answer to a packet, which the peer had held for delay.
func (s *Session) sampleRoundTrip(now, sentAt Time, delay time.Duration) {
	if sentAt < s.engine.presence.backAt {
		s.rtt.sampleLate(now.Sub(sentAt))
		return
	}
	s.rtt.sample(now.Sub(sentAt) - delay)
	s.engine.health.RoundTrip = s.rtt.smoothed
}

func (s *Session) settleLost(now Time) {
	f, o := &s.flight, &s.out
	wait := max(s.rtt.smoothed, s.rtt.latest)*9/8 + f.reorderWait
	smallest, inFlight := int32(math.MaxInt32), f.bytes
	for i := range f.packets.len() {
		p := f.packets.at(i)
		if p.number > f.largest {
			break
		}
		if p.settled {
			continue
		}
		overtaken := f.reorderWait == 0 && f.largest-p.number >= reorderPackets
		if at := p.sentAt.Add(wait); !overtaken && at > now {
			f.lossAt = at
			break
		}
		p.settled = true
		f.bytes -= int(p.size)
		if n := o.lost.len(); n > 0 && o.lost.at(n-1).end == p.span.start {
			o.lost.at(n - 1).end = p.span.end
		} else {
			o.lost.push(p.span)
		}
		f.doubtful = append(f.doubtful, doubtfulLoss{p.span, s.last})
		s.congestion.lost(p.number, s.last, s.rtt.current())
		if p.size > minPacket {
			smallest = min(smallest, p.size)
		}
		if f.reorderLosses = max(0, f.reorderLosses-1); f.reorderLosses == 0 {
			f.reorderWait = 0
		}
	}
	if f.bytes < inFlight {
		if s.lostRound(now); s.life.futile >= suspectTrains {
			s.path.singlyUntil = now.Add(singlyTime)
		}
	}
	if smallest != math.MaxInt32 {
		s.path.lost(now, int(smallest))
	}
}

// settleDoubtful takes back each loss whose bytes the peer has before any copy can have
// reached it, and waits longer before the next.
func (s *Session) settleDoubtful() {
	f := &s.flight
	if len(f.doubtful) == 0 {
		return
	}
	f.doubtful = slices.DeleteFunc(f.doubtful, func(loss doubtfulLoss) bool {
		if f.largest > loss.last {
			return true
		}
		if !f.covers(loss.span, s.out.acked) {
			return false
		}
		f.reorderWait = min(f.reorderWait+s.rtt.smoothed/4+1, max(maxReorderWait, s.rtt.smoothed))
		f.reorderLosses = reorderMemory
		s.congestion.found(loss.last)
		return true
	})
}
