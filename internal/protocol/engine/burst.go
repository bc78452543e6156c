package engine

import "time"

const (
	// Sends count as back to back if they start within burstGap of the last one's
	// packet. The first burstStart of them leave at once, so that a request made
	// of a few messages is not delayed.
	burstGap   = 20 * time.Microsecond
	burstStart = 4
	// A send may come byteGap later for each of its bytes, which take time to make.
	byteGap = time.Nanosecond
	// holdTime is the longest that a message waits for others to share its packet.
	holdTime = 50 * time.Microsecond
	// tailHoldTime is the same for what a full train leaves behind. It starts before
	// that train is sent, and allows for the next to be made.
	tailHoldTime = 2 * holdTime
	// Reading the clock costs as much as queueing a small message. So while sends
	// come within blindPace of each other, blindSends of them go without.
	blindPace  = 500 * time.Nanosecond
	blindSends = 31
)

// burst tells a run of sends, whose messages may be held to share packets, from
// a conversation.
type burst struct {
	length int
	lastAt Time
	held   []*Session
	// blind counts the sends since lastAt, of which blindLimit may go without the time.
	blind, blindLimit int
}

// Submit has the queued messages sent: at once, or during a burst when they
// fill a train or have waited for holdTime.
func (s *Session) Submit(now Time) {
	o, e := &s.out, s.engine
	b := &e.burst
	gap := now.Sub(b.lastAt)
	if gap > burstGap+min(time.Duration(o.end-o.submitted)*byteGap, holdTime) {
		e.Push()
	}
	o.submitted = o.end
	if b.blindLimit = 0; gap < time.Duration(b.blind+1)*blindPace {
		b.blindLimit = blindSends
	}
	b.blind = 0
	b.length, b.lastAt = b.length+1, now
	switch {
	case b.length <= burstStart || s.noHold || now >= o.heldUntil:
		s.release()
	case o.heldUntil == Never:
		o.heldUntil = now.Add(holdTime)
		if !s.listedAsHeld {
			s.listedAsHeld, b.held = true, append(b.held, s)
		}
		s.touch()
	case s.trainIsReady():
		s.touch()
	}
}

// SetNoHold replaces Config.NoHold for this session.
func (s *Session) SetNoHold(noHold bool) {
	s.noHold = noHold
	s.release()
}

// trainIsReady reports whether enough is held to be worth sending before its time.
func (s *Session) trainIsReady() bool {
	return s.out.stall.obstacle == noObstacle && int(s.out.end-s.out.next) >= s.path.trainPayload
}

// Resume says that the sender was busy transmitting until now, which does not
// interrupt a burst.
func (e *Engine) Resume(now Time) { e.burst.lastAt = now }

// Push ends a burst and releases the messages that were held.
func (e *Engine) Push() {
	e.burst.length = 0
	if len(e.burst.held) > 0 {
		e.ReleaseHeld()
	}
}

// ReleaseHeld is Push for a burst that may not be over.
func (e *Engine) ReleaseHeld() {
	b := &e.burst
	for i, s := range b.held {
		s.listedAsHeld, b.held[i] = false, nil
		s.release()
	}
	b.held = b.held[:0]
}

func (s *Session) release() {
	s.out.heldUntil = Never
	s.touch()
}

// Hurry releases what is held and asks the peer to acknowledge it promptly.
func (s *Session) Hurry() {
	s.out.hurry = s.out.queued() > 0
	s.release()
}
