package driver

import (
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// How soon after the last call the background goroutine takes over. Callers put its
// alarm off about once in this time, at some 3 µs each. That matters only in a long
// busy period, so a fresh one gets shorter times.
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

// busyPeriod is a run of activity with no gap of twice takeover.
type busyPeriod struct{ since, last engine.Time }

func (p *busyPeriod) note(now engine.Time) {
	if now.Sub(p.last) > 2*takeover {
		p.since = now
	}
	p.last = now
}

// fresh reports whether activity at now is early in a period, or would begin one.
func (p *busyPeriod) fresh(now engine.Time) bool {
	return now.Sub(p.since) < takeover || now.Sub(p.last) > 2*takeover
}

// setAlarm does nothing while someone polls, who will call it afterwards.
func (d *Driver) setAlarm(now engine.Time) {
	switch want := engine.Time(d.deadline.Load()); {
	case d.state == polling, d.state == stopped:
	case d.finished():
		d.ringAt(now, now)
	case d.state == standby:
		d.postponeAlarm(now, 4)
	case want < d.alarmAt:
		d.ringAt(now, want)
	case want > d.alarmAt && d.alarmAt > now && d.state == sleeping && d.busy.fresh(now):
		// An alarm that is too early costs twenty times as much as moving it. In a
		// long busy period, though, it would be moved more often than that.
		d.ringAt(now, want)
	}
}

// postponeAlarm keeps the backstop within reach, and puts it off when less than
// one part of its time is left. Only polling earns that: a caller that just sends
// now and then would otherwise keep packets and timers waiting indefinitely.
func (d *Driver) postponeAlarm(now engine.Time, parts time.Duration) {
	wait, freshWait := takeover, freshTakeover
	if d.parked > 0 || d.Engine.Unsent() {
		wait, freshWait = urgentTakeover, freshUrgentTakeover
	}
	if d.busy.fresh(now) {
		wait = freshWait
	}
	if left := d.alarmAt.Sub(now); left > wait || left < wait/parts && now.Sub(d.polledAt) < wait {
		d.ringAt(now, now.Add(wait))
	}
}

func (d *Driver) ringAt(now, at engine.Time) {
	d.alarmAt = at
	d.poller.SetAlarm(at.Sub(now))
}
