package engine

import "github.com/srcp/srcp/internal/protocol/wire"

// This file is how a sender cuts its queue into payloads, and what each asks of the peer.

// planBatch returns the end of the new bytes that may go in a batch with room for
// batchPayload. Bytes beyond atHand wait for the next Fill, even lost ones, and so do the
// retransmissions behind those. uncopied is the number of bytes that Fill was given.
func (o *sender) planBatch(batchPayload, uncopied int) (end, atHand position) {
	o.batchPayload = batchPayload
	atHand = min(o.end, o.unfilled+position(uncopied))
	end = max(o.next, atHand)
	if (o.holding() || end < o.end) && int(end-o.next) < batchPayload {
		end = o.next
	}
	return end, atHand
}

// nextSpan returns at most payload bytes to send, and whether they were sent before.
func (o *sender) nextSpan(end position, payload int, f *flight) (next span, again bool) {
	for o.lost.len() > 0 {
		lost := o.lost.at(0)
		lost.start = max(lost.start, o.acked)
		if lost.size() > 0 && !f.covers(*lost, o.acked) {
			return span{lost.start, min(lost.end, lost.start+position(payload))}, true
		}
		o.lost.pop()
	}
	next = span{o.next, min(end, o.next+position(payload))}
	if next.end > o.limit {
		// A sliver of credit is used only if no acknowledgement will widen it.
		next.end = o.limit
		if f.bytes > 0 {
			next.end = o.next
		}
	}
	return next, false
}

// window is the smaller of the congestion window and the peer's.
func (o *sender) window(p *path) int { return min(p.congestion.window, int(o.limit-o.acked)) }

// smallWindow reports whether the sender must ask for acknowledgements, early enough
// to keep its window open. A window of two ackGroups or more brings them without asking.
func (o *sender) smallWindow(p *path) bool { return o.window(p) < 2*ackGroup*p.mtu.size }

// dataFlags decides what a packet of size bytes that carries next asks of the peer.
func (o *sender) dataFlags(next span, again bool, size int, p *path) wire.Flags {
	var flags wire.Flags
	if max(next.end, o.next) < o.end {
		flags = wire.More
	}
	window, small := o.window(p), o.smallWindow(p)
	fills := p.flight.bytes+2*size > window
	halfUsed := flags != 0 && o.unasked+size >= window/2
	lastRepair := again && o.lost.len() == 1 && o.lost.at(0).end == next.end
	if small && (halfUsed || fills && o.unasked+size >= window/4) || lastRepair || o.hurry && next.end == o.end {
		flags |= wire.AckNow
	}
	return flags
}

// sent notes that a span from nextSpan is in a packet.
func (o *sender) sent(now Time, s span, again bool) {
	if again {
		if o.lost.at(0).start = s.end; o.lost.at(0).size() == 0 {
			o.lost.pop()
		}
		return
	}
	if o.next == o.acked {
		o.movedAt = now
	}
	o.next = s.end
	o.hurry = o.hurry && o.next < o.end
}

// sentRun follows count packets of size bytes that each carry payload new ones, and ask for nothing.
func (o *sender) sentRun(count, size, payload int) {
	o.next += position(count * payload)
	o.unasked += count * size
}

// markLost queues bytes to be sent again.
func (o *sender) markLost(s span) {
	if n := o.lost.len(); n > 0 && o.lost.at(n-1).end == s.start {
		o.lost.at(n - 1).end = s.end
	} else {
		o.lost.push(s)
	}
}

// noteUnasked counts a packet that the peer need not acknowledge at once.
func (o *sender) noteUnasked(size int) { o.unasked += size }

// limitUnasked forgets the bytes that were acknowledged without being asked for. When both
// sides send at once, that is all of them, though the flight is never empty.
func (o *sender) limitUnasked(inFlight int) { o.unasked = min(o.unasked, inFlight) }

// clearUnasked follows a request for an acknowledgement.
func (o *sender) clearUnasked() { o.unasked = 0 }

// requestAck has the queue's last packet ask for an acknowledgement.
func (o *sender) requestAck() { o.hurry = o.queued() > 0 }

// needsPing reports, once, that requestAck came after that packet had left.
func (o *sender) needsPing() bool {
	if !o.hurry || o.next != o.end {
		return false
	}
	o.hurry = false
	return o.unasked > 0
}

// mayYield reports whether the session sits on credit that others could use.
func (o *sender) mayYield() bool { return o.queued() == 0 && o.limit > o.next+initialCredit }

// yield gives that credit back, in packet n.
func (o *sender) yield(n number) { o.limit, o.yielded = o.next+initialCredit, n }
