package engine

import "time"

const (
	// freshRepeats is how many repeats of one question may use the whole budget. Later
	// ones leave half of it, so that dead peers cannot slow the repair of a live one's loss.
	freshRepeats = 3
	// A session that finds the budget empty still repeats, at an interval of retryPerSession for each
	// session in the process. The interval is at least maxRetry, and at most PeerTimeout / leastRetries.
	retryPerSession = 4 * time.Millisecond
	leastRetries    = 12
	// Each answersPerRetry acknowledgements earn a repeat, so that the budget keeps up with
	// the losses of a process that is both busy and getting on. They are paid in answerBatch
	// at a time, which keeps the lock out of most round trips.
	answersPerRetry, answerBatch = 16, 64
)

// retries is a session's use of its process's retry budget. That covers every packet sent
// because an answer is overdue: openings, pings, probes and closings. On a busy machine
// answers are late rather than lost, and asking again would only make them later.
type retries struct {
	// asked counts the timeouts since the peer was heard, and spent those paid for.
	asked, spent int
	lastAt       Time
	// lossy is set if the last timeout was a real loss. The next one's first repeats are
	// then free, so that slow peers, who use up the budget, cannot delay this one's repairs.
	lossy bool
}

// request asks to repeat a packet that was last sent at sentAt. It returns now if the
// caller may, and must; and otherwise when to ask again. An urgent repeat is free.
func (r *retries) request(now, sentAt Time, urgent bool, rtt *roundTrip, shared *Shared, peerTimeout time.Duration) Time {
	reserve := 0
	if r.asked++; r.asked > freshRepeats {
		reserve = retryBurst / 2
	}
	interval := time.Duration(shared.sessions.Load()) * retryPerSession
	freeAt := sentAt.Add(min(max(interval, maxRetry), peerTimeout/leastRetries))
	switch {
	case now >= freeAt, urgent, r.lossy && reserve == 0:
	case now < sentAt.Add(rtt.late):
		return min(sentAt.Add(rtt.late), freeAt)
	case shared.spend(now, reserve):
		r.spent++
	default:
		return min(now.Add(max(now.Sub(sentAt), ackDelay)), freeAt)
	}
	r.lastAt = now
	return now
}

// settle follows any new packet from the peer. If it answers the last repeat
// promptly, the peer was not slow, so something had really been lost.
func (r *retries) settle(now Time, rtt *roundTrip, shared *Shared) {
	if r.asked > 0 {
		if r.lossy = now.Sub(r.lastAt) <= rtt.probeTimeout(); r.lossy && r.spent > 0 {
			shared.refund(r.spent)
		}
		r.asked, r.spent = 0, 0
	}
}

// earnRetries follows an acknowledgement of something new.
func (e *Engine) earnRetries() {
	if e.answers++; e.answers%answerBatch == 0 {
		e.shared.refund(answerBatch / answersPerRetry)
	}
}
