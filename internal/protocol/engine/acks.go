package engine

import (
	"math"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// acknowledger decides when an acknowledgement needs a packet of its own.
type acknowledger struct {
	// largest is the highest packet that called for an acknowledgement.
	largest   number
	largestAt Time
	// reported is what the peer is told instead. It infers loss from this, so
	// it stays behind from gapAt, when a packet number was skipped, until the
	// driver has looked in every medium for the missing packet.
	reported   number
	reportedAt Time
	gapAt      Time

	// group counts the packets since the last acknowledgement.
	group int
	dueAt Time
	// urgent stops dueAt from moving later. viaKernel is set by a ping that came
	// through the kernel, whose answer must not depend on the fast path.
	urgent, viaKernel bool
	marks             uint8
}

// note takes a data packet, before Session.heard does.
func (k *acknowledger) note(now Time, n number, skipped bool, d *wire.Data, a *arrival) {
	asked := d.Flags&wire.AckNow != 0
	if len(d.Payload) == 0 && !asked {
		return
	}
	if a.Congested {
		k.marks++
	}
	if n > k.largest {
		k.largest, k.largestAt = n, now
		if !skipped && k.gapAt == Never {
			k.reported, k.reportedAt = n, now
		}
	}
	k.group++
	k.viaKernel = k.viaKernel || len(d.Payload) == 0 && a.header.ViaKernel
	k.urgent = k.urgent || asked || a.Congested || k.group >= ackGroup
	switch {
	case k.urgent:
		k.dueAt = now
	case a.Medium == packet.SharedMemory:
		k.dueAt = min(k.dueAt, now.Add(losslessAckDelay))
	default:
		k.dueAt = now.Add(ackDelay)
	}
}

// backdate corrects the time of a packet that was passed in at now, but came at arrivedAt.
// The peer subtracts the delay that we report, and would otherwise take the wait for the
// path's round trip and pace itself by it.
func (k *acknowledger) backdate(now, arrivedAt Time) {
	if k.largestAt == now {
		k.largestAt = arrivedAt
	}
	if k.reportedAt == now {
		k.reportedAt = arrivedAt
	}
}

// noteGap starts the wait for a skipped packet, which may be in another medium.
func (k *acknowledger) noteGap(now Time) { k.gapAt = min(k.gapAt, now) }

// sendNow has an acknowledgement sent at once, and sendSoon within ackDelay.
func (k *acknowledger) sendNow(now Time)  { k.dueAt, k.urgent = now, true }
func (k *acknowledger) sendSoon(now Time) { k.dueAt = min(k.dueAt, now.Add(ackDelay)) }

func (k *acknowledger) pending() bool { return k.dueAt != Never }

// settleGap ends the wait for a skipped packet. If it left a hole, the peer is
// told at once.
func (k *acknowledger) settleGap(now Time, hole bool) {
	k.gapAt = Never
	if k.reported == k.largest {
		return
	}
	k.reported, k.reportedAt = k.largest, k.largestAt
	if hole {
		k.sendNow(now)
	}
}

func (k *acknowledger) due(now Time) bool { return k.dueAt <= now && k.gapAt == Never }

func (k *acknowledger) deadline() Time {
	if k.gapAt != Never {
		return k.gapAt + 1
	}
	return k.dueAt
}

// sent notes a packet that carried the acknowledgement.
func (k *acknowledger) sent(lane packet.Lane) {
	if k.reported != k.largest || k.viaKernel && lane != packet.Kernel {
		return
	}
	k.group, k.dueAt, k.urgent, k.viaKernel = 0, Never, false, false
}

// ackSize is the size of a data packet's body without its payload.
func (r *receiver) ackSize() int { return wire.DataSize + r.ranges.listedLen()*wire.RangeSize }

// putAck fills in the fields of d that describe the incoming direction.
func (r *receiver) putAck(now Time, d *wire.Data) {
	d.Marks, d.Largest = r.acks.marks, wire.Low(r.acks.reported)
	d.Delay = uint16(min(max(0, now.Sub(r.acks.reportedAt))/time.Microsecond, math.MaxUint16))
	d.Received, d.Window = wire.Low(r.received), uint32(r.credit.limit-r.received)
	d.Messages = wire.Low(int64(r.origin) + r.complete)
	d.Ranges = d.Ranges[:0]
	for _, held := range r.ranges.list() {
		d.Ranges = append(d.Ranges, wire.Range{Start: uint32(held.start - r.received), End: uint32(held.end - r.received)})
	}
}

// ackSent follows the packet that carried those fields.
func (r *receiver) ackSent(lane packet.Lane) {
	r.acks.sent(lane)
	r.credit.advertised = r.credit.limit
}
