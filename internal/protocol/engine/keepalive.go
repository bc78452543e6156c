package engine

import (
	"math/bits"
	"time"

	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// idlePing is about how long a peer may be silent before a ping looks for its port. With a
	// quarter more, and the grace period after the ICMP error, a killed peer is noticed within 2 s.
	idlePing, keyedIdlePing = 1150 * time.Millisecond, 750 * time.Millisecond
	// From batchedSessions on, a process sends all its idle pings at the same moments.
	// Waking for each would cost several times as much as the ping.
	batchedSessions = 8
	// With more than fewSessions in the process, that time grows with their square, so that
	// even a host on which every process talks to every other sends no more pings.
	fewSessions = 100
	// A process with more than manySessions asks its peers to spare it their idle pings.
	manySessions = 1000
	// keepAlivePerSession holds a process to 2,000 keepalives a second. It stretches their
	// interval at most 2.5 times: by default to 25 s, within conntrack's 30 s.
	keepAlivePerSession = 500 * time.Microsecond
)

// keepAlivePolicy is what the keepalives of an engine's sessions have in common.
type keepAlivePolicy struct {
	// interval and idlePings are the Config's.
	interval  time.Duration
	idlePings bool
	// grid is one less than a power of two, a small part of any interval.
	grid   Time
	shared *Shared
}

func newKeepAlivePolicy(c *Config, shared *Shared) keepAlivePolicy {
	grid := Time(1)<<bits.Len64(uint64(min(c.KeepAlive, busyPing)/32)) - 1
	return keepAlivePolicy{interval: c.KeepAlive, idlePings: c.IdlePings, grid: grid, shared: shared}
}

// hasManyPeers reports whether the engine has so many sessions that it sends their keepalives
// in rounds.
func (e *Engine) hasManyPeers() bool { return len(e.sessions) >= manyPeers }

// SetKeepAlive replaces Config.KeepAlive and Config.IdlePings for this session. The
// interval is at most a third of Config.PeerTimeout. Zero undoes it.
func (s *Session) SetKeepAlive(interval time.Duration) {
	s.life.setKeepAlive(min(interval, s.engine.config.PeerTimeout/3))
	if s.state != stateEnded {
		s.touch()
	}
}

func (l *liveness) setKeepAlive(interval time.Duration) { l.keepAlive = interval }

// keepAliveTime is when a session with nothing in flight pings its peer. It does so sooner
// if it has credit to give back.
func (l *liveness) keepAliveTime(policy *keepAlivePolicy, many, mayYield bool) Time {
	interval := policy.interval
	if l.keepAlive > 0 {
		interval = l.keepAlive
	} else if policy.idlePings {
		interval = max(interval, min(time.Duration(policy.shared.sessions.Load())*keepAlivePerSession, interval*5/2))
	}
	if l.bypassed || mayYield {
		interval = min(interval, busyPing)
	}
	// Rounding down puts the keepalives of many sessions on shared wake-ups.
	at, grid := l.kernelAt.Add(interval), policy.grid
	if policy.idlePings && l.keepAlive == 0 && !l.peerHasMany {
		if idleAt := l.idlePingTime(policy.shared.sessions.Load()); idleAt < at-3*grid {
			return idleAt
		}
	}
	if many {
		// By asking first, in batches, an endpoint with many peers is not woken by each peer in turn.
		at -= 2 * grid
	}
	return at &^ grid
}

// idlePingTime is when to look for a killed peer, in a process with so many sessions.
func (l *liveness) idlePingTime(sessions int64) Time {
	interval := idlePing
	if l.keyed {
		interval = keyedIdlePing
	}
	quietSince := max(l.heardAt, l.kernelAt)
	// The margin is for a listener's streams that are on their way in or out.
	if share := float64(sessions) / (1.1 * fewSessions); share > 1 {
		interval = time.Duration(min(float64(interval)*share*share, float64(time.Hour)))
	} else if sessions >= batchedSessions && !l.peerPinged {
		soonest := quietSince.Add(interval / 8)
		return soonest - soonest%Time(interval) + Time(interval)
	}
	// One side's ping serves both. So wait for longer than a peer that batches, and break a tie by id.
	if l.pingsFirst {
		return quietSince.Add(interval + interval*3/16)
	}
	return quietSince.Add(interval + interval/4)
}

// manySessionsFlag is for a packet without a payload.
func (e *Engine) manySessionsFlag() wire.Flags {
	if e.shared.sessions.Load() > manySessions {
		return wire.ManySessions
	}
	return 0
}

// KeepAliveRound returns a number that grows as a round of keepalives is answered.
// An endpoint with many peers pings them together, so more answers follow each one closely,
// and none is urgent.
func (e *Engine) KeepAliveRound() uint64 { return e.keepAliveAnswers }
