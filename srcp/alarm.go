package srcp

import (
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// How soon after the last call the background goroutine takes over. Callers put its
// alarm off about once in this time, at some 3 µs each. That matters only in a long
// spell of traffic, so a fresh one gets shorter times.
const (
	takeover = time.Millisecond
	// freshTakeover outlasts a spin and the delay of the reply's acknowledgement. Any
	// later, and the peer would wake to ask for it.
	freshTakeover = 450 * time.Microsecond
	// These apply while messages are held or others are waiting. Waking takes the
	// rest of the time for which a message is held.
	urgentTakeover      = 120 * time.Microsecond
	freshUrgentTakeover = 20 * time.Microsecond
)

// spell is a run of activity with no gap of twice takeover.
type spell struct{ since, last engine.Time }

func (s *spell) note(now engine.Time) {
	if now.Sub(s.last) > 2*takeover {
		s.since = now
	}
	s.last = now
}

func (s *spell) fresh(now engine.Time) bool { return now.Sub(s.since) < takeover }

// setAlarm does nothing while someone polls, who will call it afterwards.
func (n *node) setAlarm(now engine.Time) {
	switch want := engine.Time(n.deadline.Load()); {
	case n.polling:
	case n.users == 0 && n.engine.Live() == 0:
		n.ringAt(now, now)
	case n.attended:
		n.postponeAlarm(now, 4)
	case want < n.alarmAt:
		n.ringAt(now, want)
	case want > n.alarmAt && n.alarmAt > now && !n.dozing && n.spell.fresh(now):
		// An alarm that is too early costs twenty times as much as moving it. In a
		// long spell, though, it would be moved more often than that.
		n.ringAt(now, want)
	}
}

// postponeAlarm keeps the backstop within reach, and puts it off when less than
// one part of its time is left. Only polling earns that: a caller that just sends
// now and then would otherwise keep packets and timers waiting indefinitely.
func (n *node) postponeAlarm(now engine.Time, parts time.Duration) {
	wait, freshWait := takeover, freshTakeover
	if n.parked > 0 || n.engine.Unsent() {
		wait, freshWait = urgentTakeover, freshUrgentTakeover
	}
	if n.spell.fresh(now) {
		wait = freshWait
	}
	if left := n.alarmAt.Sub(now); left > wait || left < wait/parts && now.Sub(n.polledAt) < wait {
		n.ringAt(now, now.Add(wait))
	}
}

func (n *node) ringAt(now, at engine.Time) {
	n.alarmAt = at
	n.paths.SetAlarm(at.Sub(now))
}
