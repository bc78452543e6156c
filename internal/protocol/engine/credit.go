package engine

import (
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// creditStep is the least new credit that is worth a packet.
	creditStep = initialCredit / 4
	// A sender that has been silent for one or two of these periods is not about to
	// fill the receive rings, and has no share of them.
	sendingPeriod = 50 * time.Millisecond
)

// memory is what an engine's sessions share, beyond their initial credits.
type memory struct {
	sendMemory
	receiveMemory
}

// receiveMemory is the part of that for incoming bytes.
type receiveMemory struct {
	// reassembly is apart from windows, so that credit given to half-received
	// messages can never keep one from being finished.
	reassembly
	// windows is what is left for widening credit. The last windowReserve bytes of it
	// are for sessions that are being read.
	windows, windowReserve int
	streaming              senderCount
}

func newMemory(c Config) memory {
	m := memory{newSendMemory(c), receiveMemory{windows: c.MaxMemory / 4, windowReserve: c.MaxMemory / 8}}
	if c.Kind == wire.Stream {
		// Streams reassemble nothing.
		m.windows, m.windowReserve = c.MaxMemory/2, c.MaxMemory/4
	} else {
		m.reassembly = newReassembly(c.MaxMemory-m.windows, c.MaxMessage)
	}
	return m
}

// senderCount counts the peers that have lately said that they have more to send.
type senderCount struct {
	period            Time
	current, previous int
}

func (c *senderCount) advance(now Time) {
	if period := now / Time(sendingPeriod); period == c.period+1 {
		*c = senderCount{period: period, previous: c.current}
	} else if period > c.period {
		*c = senderCount{period: period}
	}
}

func (c *senderCount) remove(period Time) {
	switch period {
	case c.period:
		c.current--
	case c.period - 1:
		c.previous--
	}
}

// credit is how far the peer may send.
type credit struct {
	// memory is the engine's pools.
	memory *receiveMemory
	// limit is what the next packet will tell the peer, and advertised what the
	// last one did.
	limit, advertised position
	// reviewAt is how far the application must read before limit is worth raising.
	reviewAt position
	// borrowed is the session's part of memory.windows.
	borrowed int
	reservation
	// streaming is set while the peer says that it has more to send, which it last did in
	// the senderCount's period streamedIn. wantsCredit stays set after that, until it yields.
	streaming, wantsCredit bool
	streamedIn             Time
}

// noteNewestData takes the number and flags of the peer's newest data packet, which ends at end.
func (r *receiver) noteNewestData(now Time, n number, flags wire.Flags, end position) {
	c := &r.credit
	r.newestData = n
	if c.stopStreaming(); flags&wire.More != 0 {
		count := &c.memory.streaming
		count.advance(now)
		count.current++
		c.streaming, c.wantsCredit, c.streamedIn = true, true, count.period
	}
	if flags&wire.Yield != 0 && end == r.received {
		c.wantsCredit = false
		c.limit = min(c.limit, end+initialCredit)
		c.advertised = min(c.advertised, c.limit)
	}
}

func (c *credit) stopStreaming() {
	if c.streaming {
		c.streaming = false
		c.memory.streaming.remove(c.streamedIn)
	}
}

// reviewDue reports whether the application has read enough for the limit to be worth raising.
func (r *receiver) reviewDue() bool {
	return r.read >= r.credit.reviewAt || r.read == r.parsed && r.needed > r.credit.limit
}

// startReview returns the credit to give beyond the initial credit, and whether the arriving message
// needs a reservation besides. raiseLimit must follow, once that has been asked for.
func (r *receiver) startReview() (window position, needsReservation bool) {
	c := &r.credit
	c.reviewAt, c.retryAt = r.read+creditStep, 0
	window = r.extraWindow()
	return window, r.read == r.parsed && r.needed > max(r.read+initialCredit+window, c.limit, c.reserved.end)
}

// raiseLimit gives as much credit as memory and the network's receive rings allow.
func (r *receiver) raiseLimit(now Time, window position, network packet.Network) {
	c := &r.credit
	want := r.read + initialCredit + window
	if c.reserved.size() > 0 {
		// Only a message that is sure to finish is followed by a window.
		if want = max(want, c.reserved.end); r.read < r.parsed || c.reserved.end >= r.needed {
			want = r.covered() + window
		}
	}
	if want > r.received+initialCredit {
		senders := &c.memory.streaming
		senders.advance(now)
		share := network.Capacity(max(1, senders.current+senders.previous))
		want = min(want, r.received+position(max(initialCredit, share)))
	}
	c.limit = max(c.limit, want)
	r.borrow(c.limit)
}

// announceLimit has new credit sent if the peer may be waiting for it. If the peer has used
// all that it had, it asks for nothing more, so the update must go in a ping, which is repeated.
func (r *receiver) announceLimit(now Time) (needsPing bool) {
	c := &r.credit
	unused, available := c.advertised-r.received, c.limit-r.received
	worthwhile := c.limit-c.advertised >= creditStep || c.advertised < r.needed && r.needed <= c.limit
	switch {
	case !worthwhile || 2*unused >= available:
	case unused == 0:
		return true
	case c.streaming:
		r.acks.sendNow(now)
	default:
		r.acks.sendSoon(now)
	}
	return false
}

// quiet reports whether there is neither an acknowledgement nor credit to send yet.
func (r *receiver) quiet(now Time) bool {
	return r.acks.dueAt > now && !r.credit.wantsCredit && r.needed <= r.credit.limit
}

// extraWindow is the credit to give beyond the initial credit. It is a fraction of what is
// free, so that whoever comes later still finds something. Credit cannot be taken back,
// so a session gets no more of the reserve than its application has read.
func (r *receiver) extraWindow() position {
	c, m := &r.credit, r.credit.memory
	if !c.wantsCredit {
		return 0
	}
	// A sixty-fourth of the default reserve keeps a LAN busy, and lasts for many.
	const commonShare, reserveShare = 4, 64
	free, read := position(c.borrowed+m.windows), r.read-r.origin
	return min(maxWindow, max((free-position(m.windowReserve))/commonShare, min(read, free/reserveShare)))
}

// covered is the position up to which the session needs no borrowed memory.
func (r *receiver) covered() position {
	covered := r.read + initialCredit
	if r.credit.reserved.size() > 0 {
		covered = max(covered, r.credit.reserved.end)
	}
	return covered
}

// borrow settles with the pool for holding bytes up to limit.
func (r *receiver) borrow(limit position) {
	borrowed := int(max(0, limit-r.covered()))
	r.credit.memory.windows -= borrowed - r.credit.borrowed
	r.credit.borrowed = borrowed
}
