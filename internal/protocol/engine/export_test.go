package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// What the simulations need to see, beyond the exported API.

const (
	InitialCredit   = initialCredit
	MaxWindow       = maxWindow
	HoldTime        = holdTime
	CookieThreshold = cookieThreshold
	MaxHandshakes   = maxHandshakes

	SessionBudget = sessionBudget
	PacketBudget  = packetBudget
	ExpireBudget  = expireBudget
)

func (s *Session) ID() wire.SessionID     { return s.id }
func (s *Session) PeerID() wire.SessionID { return s.packer.peerID }

// Arrived counts the whole messages that the session has received.
func (s *Session) Arrived() int { return int(s.counters.MessagesReceived) }

// HoldsEnd reports whether the end of the stream has arrived, read or not.
func (s *Session) HoldsEnd() bool { return s.in.ended }

// Taken counts the messages that were read or discarded, and Evicted reports whether the rest were dropped.
func (s *Session) Taken() int    { return int(s.in.taken) }
func (s *Session) Evicted() bool { return int(s.in.complete) < s.Arrived() }

// Unacknowledged is the bytes in the send queue.
func (s *Session) Unacknowledged() int { return s.out.queued() }

// Copied is the memory that the send queue takes.
func (s *Session) Copied() (bytes int) {
	for i := range s.out.buffer.pages.len() {
		bytes += pageSize * count(*s.out.buffer.pages.at(i) != nil)
	}
	return bytes
}

// IgnoreFirewalls has the session act as if the kernel lane always worked, as a peer
// does that runs no such check. It still answers the other side's.
func (s *Session) IgnoreFirewalls() {
	s.path.check = kernelCheck{passedAt: Never.Add(-2 * kernelTimeout), dueAt: Never - 1}
}

func (s *Session) Drops(reason Drop) uint64 { return s.counters.Drops[reason] }

func (s *Session) String() string {
	return fmt.Sprintf("%016x state %d; out: acked %d next %d end %d limit %d, %d in flight; in: read %d parsed %d received %d needed %d; credit %+v",
		s.id, s.state, s.out.acked, s.out.next, s.out.end, s.out.limit, s.path.flight.bytes,
		s.in.read, s.in.parsed, s.in.received, s.in.needed, s.in.credit)
}

// LiveSessions is in an order that repeats, and must not be kept.
func (e *Engine) LiveSessions() []*Session { return e.timers }

func (e *Engine) HalfOpen() int { return len(e.halfOpen.byID) }

func (e *Engine) Unaccepted() int { return e.arrivals.len() }

// Held counts the sessions that are live or have something unread.
func (e *Engine) Held() int { return e.held }

// Audit checks the engine's accounts against sessions, which must include all
// that it ever had, and the bytes that they hold against the Config's bounds.
// When all have gone, that means that every pool is back at its start.
func (e *Engine) Audit(sessions []*Session) error {
	start := newMemory(e.config)
	want := start
	var streaming, unacknowledged, held, holders, blocked, aside, beyondIn, beyondOut int
	m := &e.memory
	for _, s := range sessions {
		c, charges := &s.in.credit, &s.out.charges
		want.sending += s.out.queued() - charges.total
		for class, size := range charges.reserve {
			want.reserve[class] -= size
		}
		want.windows -= c.borrowed
		*want.pool(c.isWhole) -= c.reserved.size()
		streaming += count(c.streaming && c.streamedIn >= m.streaming.period-1)
		unacknowledged += count(s.out.queued() > 0)
		held += count(!s.retired)
		holders += count(c.reserved.size() > 0)
		blocked += count(charges.blocked > 0)
		aside += count(s.peer.oversized.session == s)
		beyondIn += max(0, s.in.queued()-initialCredit)
		// appendShort may fill the page at hand.
		beyondOut += max(0, s.out.queued()-initialCredit-wire.MaxRecordSize-pageSize)
		if err := s.audit(); err != nil {
			return fmt.Errorf("%w: %v", err, s)
		}
	}
	switch {
	case m.sending != want.sending, m.reserve != want.reserve, m.windows != want.windows, m.shared != want.shared, m.whole != want.whole,
		m.streaming.current+m.streaming.previous != streaming, len(e.unacknowledged) != unacknowledged,
		len(m.holders) != holders, len(m.blocked) != blocked, len(e.aside.peers) != aside:
		return fmt.Errorf("the pools hold %+v; by the sessions they should hold %+v, with %d streaming, %d holders, %d blocked and %d set aside",
			*m, want, streaming, holders, blocked, aside)
	case m.windows < 0, m.shared < 0, m.whole < 0, beyondIn > e.config.MaxMemory+e.config.MaxMessage+wire.MaxRecordSize:
		return fmt.Errorf("receiving holds %d bytes beyond the initial credits, and leaves %+v of %+v", beyondIn, *m, start)
	case slices.Min(m.reserve[:]) < 0, beyondOut > e.config.MaxMemory+e.config.MaxMessage+wire.MaxRecordSize:
		return fmt.Errorf("sending holds %d bytes beyond the initial credits", beyondOut)
	case e.arrivals.len() > e.config.MaxPeers:
		return fmt.Errorf("%d streams wait to be accepted", e.arrivals.len())
	case e.held < held, e.held > e.config.MaxPeers+1, len(e.timers) != len(e.sessions):
		return fmt.Errorf("%d sessions are counted, %d held, %d live and %d timed", e.held, held, len(e.sessions), len(e.timers))
	case e.held == 0 && (m.windows < start.windows || holders > 0 || m.priority != nil || m.waiting.len() > 0 || len(e.peers) > e.failures.Len()):
		return fmt.Errorf("with no session left there are %d peers, and the pools hold %+v of %+v", len(e.peers), *m, start)
	}
	return nil
}

// audit checks that the session takes no more than its share.
func (s *Session) audit() error {
	c, r := &s.in.credit, &s.in
	switch {
	case r.buffer.wasteful(r.queued()) || s.out.buffer.wasteful(s.out.queued()):
		return errors.New("pages are held for no bytes")
	case s.out.queued() > sendQueue+s.engine.config.MaxMessage+wire.MaxRecordSize:
		return errors.New("the send queue is beyond its bound")
	case !c.isWhole && c.reserved.size() > 2*int(r.received-c.reserved.start)+2*initialCredit:
		return errors.New("a sender holds far more memory than it has sent")
	case s.out.charges.blocked > 0 && s.engine.memory.sending < s.out.threshold() && s.engine.memory.wakeBelow < s.out.threshold():
		return errors.New("a writer would sleep on, though there is memory")
	}
	return nil
}

// Superseded reports whether a send may pass over the session's unreported Failure.
func (s *Session) Superseded() bool {
	return slices.Contains(s.peer.superseded, s) || s.out.messages == 0 && s.ending.unreported == nil
}

// wasteful reports whether the buffer has more pages than size bytes can touch.
func (b *buffer) wasteful(size int) bool {
	needed := 0
	if size > 0 {
		needed = size/pageSize + 2
	}
	for i := needed; i < b.pages.len(); i++ {
		if *b.pages.at(i) != nil {
			return true
		}
	}
	return false
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

// SendImmediately reports whether it sent msg by the short way.
func (s *Session) SendImmediately(now Time, msg []byte) bool {
	return s.maySendImmediately(len(msg)) && s.sendImmediately(now, msg)
}
