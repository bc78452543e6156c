package engine

import (
	"math/rand/v2"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// kernelTimeout is how long one round trip through the kernel lets a session
	// bypass it, and so how long a new firewall rule takes to apply.
	kernelTimeout = 5 * time.Second
	// checkPeriod is how often a busy session asks for that round trip.
	checkPeriod = time.Second
	// checkDelay keeps the probe's system call out of the exchange that prompted it.
	checkDelay = time.Millisecond
	// checkRetry is the wait between probes. It does not follow the round trip,
	// which the peer can inflate.
	checkRetry = 100 * time.Millisecond
	// leastChecks probes must go unanswered as well, so that time for which our own
	// process was stopped proves nothing. At 30% loss each way, that many in a row
	// fail once in 700,000 tries, and a busy session has time for twice as many.
	leastChecks = 20
	// maxWrongEchoes is how many echoes with another serial are looked at for each
	// probe, so that a peer which never sees the probes cannot try every serial.
	maxWrongEchoes = 4
	// checkSerial is set in the serial of a check, and clear in that of a pathProbe.
	checkSerial = 1 << 15

	kernelSilent = "nothing sent through the kernel has been answered for 5 s: a firewall drops the port, or the peer is not running"
)

// kernelCheck keeps a session on the fast path subject to both hosts' firewalls.
// It sends a Probe on the kernel lane, whose Echo has then passed the output and
// the input rules of each. A ping cannot show that, since any later packet on the
// fast path acknowledges it too.
//
// A session that is idle, or that only uses the socket, sends no such probes.
type kernelCheck struct {
	// passedAt is when the last round trip ended. The opening is the first.
	passedAt Time
	// dueAt is when to probe next, or Never while no check is running.
	dueAt  Time
	sentAt Time
	// serial is random, and zero until the running check's first probe.
	serial              uint16
	probes, wrongEchoes int
	// probeNow has transmit send a probe.
	probeNow bool
	// failed is set from the timeout until an echo comes. Only the kernel lane is
	// used meanwhile, in both directions.
	failed bool
}

// start does nothing to a running check.
func (c *kernelCheck) start(now Time) {
	if c.dueAt == Never {
		c.dueAt = max(now.Add(checkDelay), c.passedAt.Add(checkPeriod))
	}
}

func (c *kernelCheck) expired(now Time) bool { return now >= c.passedAt.Add(kernelTimeout) }

// mayBypass reports whether our packets may go without the via-kernel bit as far
// as the firewall is concerned. After a long pause they may not, until a check passes.
func (p *path) mayBypass(now Time) bool { return !p.check.expired(now) }

// noteDelivery follows data that arrived, or was acknowledged. A side on the socket runs no
// checks, and relies on its peer's, which run only while there is data. So after a pause it
// too sets the bit, until data has passed.
func (p *path) noteDelivery(now Time) {
	if p.info.Medium == packet.Socket {
		p.check.passedAt = now
	}
}

// checkAfterSending starts a check after a data packet that took the fast path, or
// had to do without it. Keepalives and their answers start none, unless they time out.
func (p *path) checkAfterSending(now Time, lane packet.Lane, hasPayload, timedOut bool) {
	if p.check.dueAt != Never || p.info.Medium == packet.Socket {
		return
	}
	if lane != packet.Kernel || p.check.expired(now) && (hasPayload && p.direct.works || timedOut) {
		p.check.start(now)
	}
}

// admits reports whether an authentic packet may be used, given how it came.
func (s *Session) admits(now Time, a *arrival) bool {
	blocked, rerouted := s.path.filter(now, a)
	if rerouted {
		// A session that only receives would not otherwise notice a new policy.
		s.touch()
	}
	if blocked {
		s.counters.Drops[DropBlocked]++
	}
	return !blocked && (!s.Suspended() || !a.carriesPayload())
}

// filter reports whether a packet bypassed a kernel that might have stopped it, and
// whether the route was found to have changed.
func (p *path) filter(now Time, a *arrival) (blocked, rerouted bool) {
	if a.Medium == packet.Socket {
		// Without the bit, it may have bypassed the peer's kernel.
		return p.check.failed && !a.header.ViaKernel, false
	}
	info := p.route.Info()
	if blocked = p.check.failed || info.SocketOnly; !blocked && a.header.Type == wire.TypeData {
		p.check.start(now)
	}
	return blocked, info != p.info
}

// checkTimeout runs when a probe is due, and every earlier one is unanswered.
func (s *Session) checkTimeout(asOf Time) {
	c := &s.path.check
	if c.probes > 0 {
		if at := s.retryTime(asOf, c.sentAt); at > asOf {
			c.postpone(at)
			return
		}
	}
	s.path.repeatCheck(asOf, s.engine.random)
}

func (c *kernelCheck) postpone(until Time) { c.dueAt = until }

// repeatCheck has a probe sent, and fails the check if too many have been.
func (p *path) repeatCheck(now Time, random *rand.ChaCha8) {
	c := &p.check
	if c.sentAt = now; c.serial == 0 {
		c.serial = checkSerial | uint16(random.Uint64())
	}
	if c.probes >= leastChecks && c.expired(now) {
		c.failed = true
		p.direct.leave()
	}
	c.probes, c.wrongEchoes, c.probeNow = c.probes+1, 0, true
	if c.dueAt = now.Add(checkRetry); c.failed {
		c.dueAt = now.Add(maxRetry)
	}
}

// takeProbe reports, once, that a probe is to be sent.
func (c *kernelCheck) takeProbe() (due bool) {
	due, c.probeNow = c.probeNow, false
	return due
}

func (s *Session) transmitCheck(now Time) {
	if c := &s.path.check; c.takeProbe() {
		s.sendProbe(now, wire.TypeProbe, packet.Kernel, 0, wire.Probe{Question: wire.QuestionLane, Serial: c.serial})
	}
}

// checkEchoed takes an Echo with the serial of some check.
func (p *path) checkEchoed(now Time, a *arrival, serial uint16) {
	c := &p.check
	switch {
	case a.Medium != packet.Socket || !a.header.ViaKernel || c.wrongEchoes >= maxWrongEchoes:
	case serial != c.serial:
		c.wrongEchoes++
	default:
		if c.failed {
			p.direct.retryNow(now)
		}
		*c = kernelCheck{passedAt: now, dueAt: Never}
	}
}
