package engine

import "time"

const (
	// Sends count as back to back if they start within burstGap of the last one's
	// packet. The first burstStart of them leave at once, so that a request made
	// of a few messages is not delayed.
	burstGap   = 20 * time.Microsecond
	burstStart = 4
	// A longer burst predicts more. For longBurstMemory after it, no send leaves at once.
	longBurstMemory = 300 * time.Microsecond
	// A send may come byteGap later for each of its bytes, which take time to make.
	byteGap = time.Nanosecond
	// holdTime is the longest that a message waits for others to share its packet.
	holdTime = 50 * time.Microsecond
	// tailHoldTime is the same for what a full batch leaves behind. It starts before
	// that batch is sent, and allows for the next to be made.
	tailHoldTime = 2 * holdTime
	// Reading the clock costs as much as queueing a small message. So while sends
	// come within untimedPace of each other, the next untimedSends of them do not read it.
	untimedPace  = 500 * time.Nanosecond
	untimedSends = 31
)

// burst tells a run of sends, whose messages may be held to share packets, from
// a conversation.
type burst struct {
	length int
	lastAt Time
	// expectedUntil is longBurstMemory after the last send beyond burstStart.
	expectedUntil Time
	// held is the sessions that hold messages, the first of them since heldAt.
	held   []*Session
	heldAt Time
	// untimed counts the sends since lastAt, of which untimedLimit may skip reading the clock.
	untimed, untimedLimit int
}

// endedBefore reports whether a send of size bytes comes too late to be part of the burst.
func (b *burst) endedBefore(now Time, size int) bool {
	return now.Sub(b.lastAt) > burstGap+min(time.Duration(size)*byteGap, holdTime)
}

// add counts a send that has read the clock.
func (b *burst) add(now Time) {
	if b.untimedLimit = 0; now.Sub(b.lastAt) < time.Duration(b.untimed+1)*untimedPace {
		b.untimedLimit = untimedSends
	}
	if b.untimed, b.length, b.lastAt = 0, b.length+b.untimed+1, now; b.length > burstStart {
		b.expectedUntil = now.Add(longBurstMemory)
	}
}

// holds reports whether a send at now may wait for others.
func (b *burst) holds(now Time) bool { return now < b.expectedUntil }

// list has the session released when the burst ends.
func (b *burst) list(now Time, s *Session) {
	if len(b.held) == 0 {
		b.heldAt = now
	}
	if !s.listedAsHeld {
		s.listedAsHeld, b.held = true, append(b.held, s)
	}
}

// Submit has the queued messages sent: at once, or during a burst when they
// fill a batch or have waited for holdTime.
func (s *Session) Submit(now Time) {
	o, b := &s.out, &s.engine.burst
	if b.endedBefore(now, o.submit()) {
		s.engine.Push()
	}
	if b.add(now); len(b.held) > 1 && now.Sub(b.heldAt) >= holdTime {
		s.engine.ReleaseHeld()
	}
	switch {
	case !b.holds(now) || !o.mayHold(now):
		s.release()
	case !o.holding():
		o.hold(now)
		b.list(now, s)
		s.touch()
	case o.batchIsReady():
		s.touch()
	}
}

// SetNoHold replaces Config.NoHold for this session.
func (s *Session) SetNoHold(noHold bool) {
	s.out.setNoHold(noHold)
	s.release()
}

// ContinueBurst says that the sender was busy transmitting until now. That time does not count
// as a gap between sends, and so does not end a burst.
func (e *Engine) ContinueBurst(now Time) { e.burst.lastAt = now }

// Bursting reports whether Push has a burst to end.
func (e *Engine) Bursting() bool { return e.burst.length > 0 }

// Push ends a burst and releases the messages that were held.
func (e *Engine) Push() {
	b := &e.burst
	if b.length, b.untimed, b.untimedLimit = 0, 0, 0; len(b.held) > 0 {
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
	s.out.release()
	s.touch()
}

// Hurry releases what is held and asks the peer to acknowledge it promptly.
func (s *Session) Hurry() {
	s.out.requestAck()
	s.release()
}
