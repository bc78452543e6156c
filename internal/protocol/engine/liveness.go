package engine

import (
	"fmt"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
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
	// manyPeers is the number of sessions from which an endpoint sends its keepalives in rounds.
	manyPeers = 64
	// stallPings is how many unanswered pings start a probe of the direct lane.
	stallPings = 2
	// leastPings must go unanswered before a peer is given up. Otherwise a
	// process that was suspended would drop its peers as it woke.
	leastPings = 3
)

// liveness finds out whether the peer is still there.
type liveness struct {
	heardAt Time
	// silenceFrom replaces heardAt if it is later. It leaves out our own absences.
	silenceFrom Time
	// keepAlive is from SetKeepAlive, and peerHasMany is that flag as the peer last sent it.
	keepAlive   time.Duration
	peerHasMany bool
	// peerPinged is set if the last keepalive was the peer's.
	peerPinged bool
	// keyed and pingsFirst set the time of an idle ping. Of two peers, the one with the lower id
	// pings first.
	keyed, pingsFirst bool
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
	// softError is the last Fault since the peer was heard. Like TCP's, it only explains a timeout.
	softError error

	// linkClosed is set if shared memory has closed since the peer was heard.
	linkClosed bool
	suspicion  suspicion
	retries    retries
}

func newLiveness(now Time) liveness {
	return liveness{heardAt: now, kernelAt: now, suspicion: suspicion{endsAt: Never}}
}

// open starts afresh once the peer has accepted the session.
func (l *liveness) open(now Time, keyed, pingsFirst bool) {
	fresh := newLiveness(now)
	fresh.keepAlive, fresh.retries, fresh.keyed, fresh.pingsFirst = l.keepAlive, l.retries, keyed, pingsFirst
	*l = fresh
}

// ping has one sent, and pingViaKernel has it take the kernel lane.
func (l *liveness) ping()          { l.pingNow = true }
func (l *liveness) pingViaKernel() { l.pingNow, l.viaKernel = true, true }

func (l *liveness) pingSent() { l.pingNow, l.viaKernel = false, false }

// stalled reports whether several pings in a row have gone unanswered.
func (l *liveness) stalled() bool { return l.unanswered > stallPings }

// noteSoftError keeps an error to explain a later timeout.
func (l *liveness) noteSoftError(err error) { l.softError = err }

// heard follows a packet with the highest number yet.
func (l *liveness) heard(now Time, rtt *roundTrip, shared *Shared) {
	l.heardAt, l.softError, l.linkClosed = now, nil, false
	if l.retries.asked > 0 {
		l.retries.settle(now, rtt, shared)
	}
}

// heardEmpty takes the flags of a newest data packet without a payload.
func (l *liveness) heardEmpty(flags wire.Flags, mayBeKeepAlive bool) {
	l.peerHasMany = flags&wire.ManySessions != 0
	l.peerPinged = l.peerPinged || flags&wire.AckNow != 0 && mayBeKeepAlive
}

// nothingOutstanding follows the settling of the last packet in flight.
func (l *liveness) nothingOutstanding() { l.unanswered = 0 }

// postpone leaves out of the peer's silence a time for which we did not run.
func (l *liveness) postpone(d time.Duration) {
	l.silenceFrom = max(l.silenceFrom, l.heardAt).Add(d)
	l.unansweredSince = l.unansweredSince.Add(d)
	l.suspicion.postpone(d)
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
	l.suspicion.answered(n)
}

func (l *liveness) timedOut(now Time) {
	if l.unanswered++; l.unanswered == 1 {
		l.unansweredSince = now
	}
}

// inGrace reports whether the peer is being asked to disprove a suspected failure.
func (l *liveness) inGrace(f *flight) bool {
	return l.suspicion.active() && f.lastSentAt < l.suspicion.endsAt
}

// retryLimit is the longest wait between pings or openings.
func (l *liveness) retryLimit(f *flight, c *Config) time.Duration {
	if l.inGrace(f) {
		// Enough tries within a grace period to outlast heavy loss.
		return shortGrace / 32
	}
	return min(maxRetry, c.KeepAlive/2)
}

// overdueAt is the probe timeout of the last packet sent. queued is the size of the send queue.
func (l *liveness) overdueAt(p *path, c *Config, queued int) Time {
	limit := l.retryLimit(&p.flight, c)
	wait := p.rtt.backoff(l.unanswered, limit)
	if l.idle && queued == 0 {
		wait = max(wait, min(idleRetry, limit))
	}
	return p.flight.lastSentAt.Add(wait)
}

// deferPing notes when the retry budget allows an overdue ping.
func (l *liveness) deferPing(until Time) { l.deferredUntil = until }

// pingDue has a ping sent: a repeat if an answer is overdue, and otherwise a keepalive.
// idle says that nothing is in flight.
func (l *liveness) pingDue(now Time, overdue, idle bool) {
	if overdue {
		l.timedOut(now)
	} else if idle {
		l.idle, l.peerPinged = true, false
	}
	l.pingNow, l.viaKernel = true, l.pingNow && l.viaKernel || !overdue || l.stalled()
}

// silenceDeadline is when the session fails because the peer does not answer.
func (l *liveness) silenceDeadline(c *Config) Time {
	if l.unanswered < leastPings {
		return Never
	}
	// A keepalive that we put off does not shorten the peer's time to answer.
	silentSince := max(l.heardAt, l.silenceFrom, l.unansweredSince.Add(-c.KeepAlive))
	// Hearing the peer does not show that it hears us.
	return min(silentSince, l.unansweredSince).Add(c.PeerTimeout)
}

// diagnose says why the session has reached its failureDeadline.
func (l *liveness) diagnose(now Time, c *Config) (detail string, cause error) {
	switch timeout := c.PeerTimeout; {
	case l.suspicion.active():
		return l.suspicion.detail, l.suspicion.cause
	case l.silenceDeadline(c) > now:
		return fmt.Sprintf("the peer answers, but no data has reached it for %v: check that the path carries packets of %d bytes", timeout, minPacket), ErrTimeout
	case l.softError == nil && l.heardAt > l.unansweredSince.Add(timeout/2):
		return fmt.Sprintf("the peer is heard, but nothing of ours has reached it for %v", timeout), ErrTimeout
	case l.softError != nil:
		return fmt.Sprintf("no answer for %v (%v)", timeout, l.softError), ErrTimeout
	default:
		return fmt.Sprintf("no answer for %v", timeout), ErrTimeout
	}
}
