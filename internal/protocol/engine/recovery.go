package engine

import (
	"math"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file is loss detection: it finds out which packets in flight are delivered, and which lost.

const (
	// reorderPackets is how many later packets prove one lost on a path that has
	// not reordered (RFC 9002, section 6.1.1).
	reorderPackets = 3
	// reorderMemory is how many real losses it takes to forget that it has.
	reorderMemory = 64
	// maxReorderWait keeps a path that reorders from repairing slower than a ping.
	maxReorderWait = 2 * ackDelay
)

const (
	// suspectBatches is how many rounds of loss, with nothing delivered, suggest a
	// path that drops segmentation batches. Packets then leave singly for
	// singlyTime, which is short because a wrong guess costs speed.
	suspectBatches = 6
	singlyTime     = time.Second
	// persistentLossRounds of loss are enough to find the size that an MTU black hole lets through.
	// After them, data backs off.
	persistentLossRounds = 16
	// leastLossRounds must pass with nothing delivered before a peer that answers pings is given up.
	leastLossRounds = 64
)

// lossRounds counts the rounds of loss since data was last delivered.
type lossRounds struct {
	count int
	since Time
}

// deadline is when the session fails because no data gets through.
func (r *lossRounds) deadline(peerTimeout time.Duration) Time {
	if r.count < leastLossRounds {
		return Never
	}
	return r.since.Add(peerTimeout)
}

func (r *lossRounds) postpone(d time.Duration) { r.since = r.since.Add(d) }

// ackOutcome is one pass over the packets in flight, after an acknowledgement or the loss timer.
type ackOutcome struct {
	// acked is the position below which the peer has every byte, and last the last packet sent.
	acked position
	last  number
	// backAt is when our own last absence ended.
	backAt Time
	// sample is set if the acknowledgement names a new largest packet, which the
	// peer had held for delay.
	sample bool
	delay  time.Duration

	// The pass fills in the rest: what is newly delivered, and whether the round trip was measured.
	packets, bytes int
	newest         number
	measured       bool
}

// noteProgress follows an acknowledgement of new bytes.
func (p *path) noteProgress(now Time) {
	p.losses.count = 0
	p.noteDelivery(now)
}

// takeAck notes what the peer says of our packets, for settle to act on.
func (p *path) takeAck(d *wire.Data, acked position, largest, last number) {
	f := &p.flight
	f.largest, f.ranges = largest, f.ranges[:0]
	for _, r := range d.Ranges {
		f.ranges = append(f.ranges, span{acked + position(r.Start), acked + position(r.End)})
	}
	if d.Marks != f.marks {
		f.marks = d.Marks
		p.congestion.marked(largest, last)
	}
}

// settle takes the delivered and the lost packets out of flight, and hands o the bytes to send again.
func (p *path) settle(now Time, outcome *ackOutcome, o *sender, peerTimeout time.Duration) {
	f := &p.flight
	inFlight := f.bytes
	f.lossAt = Never
	p.settleRun(outcome)
	p.settleDelivered(now, outcome)
	p.undoSpuriousLosses(outcome.acked)
	anyLost, smallest := p.settleLost(now, outcome.last, o)
	if anyLost {
		p.lostRound(now, peerTimeout)
	}
	if smallest != math.MaxInt32 {
		p.mtu.lost(now, int(smallest))
	}
	for !f.empty() && f.packets.at(0).settled {
		f.packets.pop()
	}
	if outcome.packets > 0 {
		p.congestion.delivered(outcome, inFlight, p.mtu.size)
		p.congestion.limit(p.info.MaxInFlight)
	}
}

// settleRun is the short way for the oldest packets, as far as they were simply delivered.
func (p *path) settleRun(outcome *ackOutcome) {
	f := &p.flight
	count, bytes := 0, 0
	for ; count < f.packets.len(); count++ {
		sent := f.packets.at(count)
		if sent.settled || sent.size == 0 || sent.number >= f.largest || sent.span.end > outcome.acked {
			break
		}
		bytes += int(sent.size)
		outcome.newest, p.losses.count = sent.number, 0
		p.mtu.delivered(int(sent.size))
	}
	f.packets.drop(count)
	f.bytes -= bytes
	outcome.packets, outcome.bytes = count, bytes
}

func (p *path) settleDelivered(now Time, outcome *ackOutcome) {
	f := &p.flight
	for i := range f.packets.len() {
		sent := f.packets.at(i)
		beyond := sent.number > f.largest
		if sent.settled {
			continue
		}
		if beyond && (sent.size == 0 || !f.covers(sent.span, outcome.acked)) {
			return
		}
		if sent.size > 0 && !beyond && !f.covers(sent.span, outcome.acked) {
			continue
		}
		sent.settled = true
		if sent.number == f.largest && outcome.sample {
			p.sampleRoundTrip(now, sent.sentAt, outcome)
		}
		if sent.size == 0 {
			continue
		}
		f.bytes -= int(sent.size)
		if beyond && sent.again {
			// The bytes got there before this copy did.
			continue
		}
		outcome.packets++
		outcome.bytes += int(sent.size)
		outcome.newest = sent.number
		p.losses.count = 0
		p.mtu.delivered(int(sent.size))
	}
}

// settleLost hands o the bytes of the packets that are lost, and reports whether there were any.
// smallest is the least size among those above minPacket, or math.MaxInt32.
func (p *path) settleLost(now Time, last number, o *sender) (anyLost bool, smallest int32) {
	f := &p.flight
	wait := max(p.rtt.smoothed, p.rtt.latest)*9/8 + f.reorderWait
	smallest, inFlight := int32(math.MaxInt32), f.bytes
	for i := range f.packets.len() {
		sent := f.packets.at(i)
		if sent.number > f.largest {
			break
		}
		if sent.settled {
			continue
		}
		overtaken := f.reorderWait == 0 && f.largest-sent.number >= reorderPackets
		if at := sent.sentAt.Add(wait); !overtaken && at > now {
			f.lossAt = at
			break
		}
		sent.settled = true
		f.bytes -= int(sent.size)
		o.markLost(sent.span)
		f.recentLosses = append(f.recentLosses, recentLoss{sent.span, last})
		p.congestion.lost(sent.number, last, p.rtt.current())
		if sent.size > minPacket {
			smallest = min(smallest, sent.size)
		}
		if f.reorderLosses = max(0, f.reorderLosses-1); f.reorderLosses == 0 {
			f.reorderWait = 0
		}
	}
	return f.bytes < inFlight, smallest
}

// undoSpuriousLosses takes back each loss whose bytes the peer has before any copy can have
// reached it, and waits longer before the next.
func (p *path) undoSpuriousLosses(acked position) {
	f := &p.flight
	if len(f.recentLosses) == 0 {
		return
	}
	f.recentLosses = slices.DeleteFunc(f.recentLosses, func(loss recentLoss) bool {
		if f.largest > loss.last {
			return true
		}
		if !f.covers(loss.span, acked) {
			return false
		}
		f.reorderWait = min(f.reorderWait+p.rtt.smoothed/4+1, max(maxReorderWait, p.rtt.smoothed))
		f.reorderLosses = reorderMemory
		p.congestion.found(loss.last)
		return true
	})
}

// sampleRoundTrip takes the answer to a packet that left at sentAt.
func (p *path) sampleRoundTrip(now, sentAt Time, outcome *ackOutcome) {
	if sentAt < outcome.backAt {
		p.rtt.sampleLate(now.Sub(sentAt))
		return
	}
	p.rtt.sample(now.Sub(sentAt) - outcome.delay)
	outcome.measured = true
}

// lostRound notes a round of losses. Answered pings keep the probe timeout short, so
// if no data gets through at all, it is the data that must back off.
func (p *path) lostRound(now Time, peerTimeout time.Duration) {
	r := &p.losses
	if r.count++; r.count == 1 {
		r.since = now
	}
	if r.count >= suspectBatches {
		p.singlyUntil = now.Add(singlyTime)
	}
	if r.count == 2*persistentLossRounds {
		p.mtu.abandon(now)
	}
	if r.count > persistentLossRounds {
		limit := min(peerTimeout/(2*leastLossRounds), maxRetry)
		p.congestion.pauseUntil(now.Add(p.rtt.backoff(r.count-persistentLossRounds, limit)))
	}
}
