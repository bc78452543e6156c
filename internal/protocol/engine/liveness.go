package engine

import (
	"fmt"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
)

const (
	// busyPing is how often a session that bypasses the kernel shows it a packet,
	// to keep conntrack and neighbour entries fresh.
	busyPing = time.Second
	// maxRetry is the longest wait between pings, and so the longest that a
	// session sleeps after a partition heals.
	maxRetry = 400 * time.Millisecond
	// idleRetry is the least wait for the answer to a keepalive, which nothing
	// depends on and which may have to wake the peer.
	idleRetry = 25 * time.Millisecond
	// crowd is the number of sessions that makes an endpoint a hub.
	crowd = 64
	// stallPings is how many unanswered pings put the lane in doubt.
	stallPings = 2
	// leastPings must go unanswered before a peer is given up. Otherwise a
	// process that was suspended would drop its peers as it woke.
	leastPings = 3
	// leastFutile is the same for rounds of data that are all lost, on a path
	// that carries pings.
	leastFutile = 64
	// hopefulRounds of those are enough to find a black hole's size.
	hopefulRounds = 16
)

// liveness finds out whether the peer is still there.
type liveness struct {
	heardAt Time
	// excusedUntil stands in for heardAt if it is later: the rest of the silence was ours.
	excusedUntil Time
	// keepAlive is from SetKeepAlive, and peerCrowded is the peer's last word on that flag.
	keepAlive   time.Duration
	peerCrowded bool
	// peerPinged is set if the last keepalive was the peer's.
	peerPinged bool
	// deferredUntil is when to ask the retry budget again for an overdue ping.
	deferredUntil Time
	// kernelAt is when we last sent through the kernel, and bypassed is set if
	// we have sent past it since.
	kernelAt Time
	bypassed bool
	// unanswered counts the timeouts since the last acknowledgement, of which the
	// first was at unansweredSince.
	unanswered      int
	unansweredSince Time
	// idle is set while a keepalive is out.
	idle bool
	// pingNow has transmit send a ping, through the kernel if viaKernel.
	pingNow, viaKernel bool
	// futile counts the rounds of loss since data was last delivered.
	futile      int
	futileSince Time
	// trouble is the last Fault since the peer was heard.
	trouble error

	// A doubt ends the session with suspicion at doubtEndsAt, unless the peer
	// acknowledges a packet after doubtedAt first, or it is still hearsay.
	doubtEndsAt Time
	hearsay     bool
	doubtedAt   number
	suspicion   error
	evidence    string
}

// sent notes a data packet. Probes do not count: they can go unanswered for
// ever, and would put off the ping that finds the peer dead.
func (l *liveness) sent(now Time, lane packet.Lane) {
	l.bypassed = lane != packet.Kernel
	if !l.bypassed {
		l.kernelAt = now
	}
}

// answered notes that the peer has acknowledged packet n.
func (l *liveness) answered(n number) {
	l.unanswered, l.idle, l.deferredUntil = 0, false, 0
	if n > l.doubtedAt {
		l.doubtEndsAt, l.hearsay = Never, false
	}
}

func (l *liveness) timedOut(now Time) {
	if l.unanswered++; l.unanswered == 1 {
		l.unansweredSince = now
	}
}

// lostRound notes a round of losses. Answered pings keep the tail probe short, so
// if no data gets through at all, it is the data that must back off.
func (s *Session) lostRound(now Time) {
	l := &s.life
	if l.futile++; l.futile == 1 {
		l.futileSince = now
	}
	if l.futile == 2*hopefulRounds {
		s.path.abandonSize(now)
	}
	if l.futile > hopefulRounds {
		limit := s.engine.config.PeerTimeout / (2 * leastFutile)
		s.congestion.sendAt = now.Add(s.backoff(l.futile-hopefulRounds, min(limit, maxRetry)))
	}
}

// RollCall returns a number that grows as a hub's keepalives are answered. More
// answers will follow each one closely, and none is urgent.
func (e *Engine) RollCall() uint64 { return e.keptAlive }

// inGrace reports whether the peer is being asked to disprove bad news.
func (s *Session) inGrace() bool {
	return s.life.doubtEndsAt != Never && s.flight.lastSentAt < s.life.doubtEndsAt
}

func (s *Session) retryLimit() time.Duration {
	if s.inGrace() {
		// Enough tries within a grace to outlast heavy loss.
		return shortGrace / 32
	}
	return min(maxRetry, s.engine.config.KeepAlive/2)
}

// pingDeadline is when to ask the peer for an acknowledgement. While one is
// outstanding, this is the tail probe.
func (s *Session) pingDeadline() Time {
	if s.life.pingNow {
		// A ping that finds no room times out like one that is lost.
		return s.overdueAt()
	}
	at := s.keepAliveTime()
	if s.flight.packets.len() > 0 {
		return max(min(at, s.overdueAt()), s.life.deferredUntil)
	}
	return at
}

func (s *Session) overdueAt() Time {
	wait := s.backoff(s.life.unanswered, s.retryLimit())
	if s.life.idle && s.out.queued() == 0 {
		wait = max(wait, min(idleRetry, s.retryLimit()))
	}
	return s.flight.lastSentAt.Add(wait)
}

func (s *Session) pingTimeout(asOf Time) {
	l := &s.life
	// On a slow path keepalives come sooner than timeouts, and must count as such.
	overdueAt := min(s.overdueAt(), s.flight.lastSentAt.Add(s.engine.config.KeepAlive/2))
	overdue := (s.flight.packets.len() > 0 || l.pingNow) && overdueAt <= asOf
	if overdue && !l.pingNow {
		s.heedClosedPort(asOf)
		if l.deferredUntil = s.retryTime(asOf, s.flight.lastSentAt); l.deferredUntil > asOf {
			return
		}
	}
	if overdue {
		l.timedOut(asOf)
	} else if s.flight.packets.len() == 0 {
		l.idle, l.peerPinged = true, false
		s.trim()
	}
	if l.unanswered > stallPings {
		s.path.doubtLane(asOf)
	}
	l.pingNow, l.viaKernel = true, l.pingNow && l.viaKernel || !overdue || l.unanswered > stallPings
	s.flight.lastSentAt = asOf
}

// trim gives back memory that an idle session no longer needs.
func (s *Session) trim() {
	if s.life.bypassed {
		return
	}
	s.flight.packets.trim()
	s.flight.doubtful = nil
	s.out.lost.trim()
	s.out.buffer.pages.trim()
	s.in.buffer.pages.trim()
	if len(s.engine.unacknowledged) == 0 {
		s.engine.pages.trim()
	}
}

// failureDeadline is when the session fails unless better news comes.
func (s *Session) failureDeadline() Time {
	return min(s.life.doubtDeadline(), s.silenceDeadline(), s.futileDeadline())
}

func (l *liveness) doubtDeadline() Time {
	if l.hearsay {
		return Never
	}
	return l.doubtEndsAt
}

func (s *Session) silenceDeadline() Time {
	if s.life.unanswered < leastPings {
		return Never
	}
	l, config := &s.life, &s.engine.config
	// A keepalive that we put off does not shorten the peer's time to answer.
	silentSince := max(l.heardAt, l.excusedUntil, l.unansweredSince.Add(-config.KeepAlive))
	// Hearing the peer does not show that it hears us.
	return min(silentSince, l.unansweredSince).Add(config.PeerTimeout)
}

func (s *Session) futileDeadline() Time {
	if s.life.futile < leastFutile {
		return Never
	}
	return s.life.futileSince.Add(s.engine.config.PeerTimeout)
}

func (s *Session) giveUp(now Time) {
	l, timeout := &s.life, s.engine.config.PeerTimeout
	switch {
	case l.doubtEndsAt != Never:
		s.fail(now, l.suspicion, l.evidence)
	case s.silenceDeadline() > now:
		s.fail(now, ErrTimeout, fmt.Sprintf("the peer answers, but no data has reached it for %v: check that the path carries packets of %d bytes", timeout, minPacket))
	case l.trouble == nil && l.heardAt > l.unansweredSince.Add(timeout/2):
		s.fail(now, ErrTimeout, fmt.Sprintf("the peer is heard, but nothing of ours has reached it for %v", timeout))
	case l.trouble != nil:
		s.fail(now, ErrTimeout, fmt.Sprintf("no answer for %v (%v)", timeout, l.trouble))
	default:
		s.fail(now, ErrTimeout, fmt.Sprintf("no answer for %v", timeout))
	}
}
