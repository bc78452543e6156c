package engine

import "time"

const (
	// leastTraffic is how many packets of data, sent and received, start the first probe of
	// the lane. That takes four packets, as many as the whole of a brief session.
	leastTraffic = 8
	// Among many sessions it takes leastRate packets within a second. The lane's checks and
	// pings cost six a second, which would multiply the load of sessions that seldom speak.
	leastRate = 16

	minLaneRetry = 10 * time.Millisecond
	maxLaneRetry = 2 * time.Second
)

// directLane finds out whether packets reach the peer without the via-kernel bit.
type directLane struct {
	// works is set while they are believed to. After a failure, the lane is probed again
	// at retryAt, which is retry later.
	works   bool
	probe   pathProbe
	retry   time.Duration
	retryAt Time
	meter   rateMeter
}

// rateMeter counts a session's recent packets.
type rateMeter struct {
	// before is the session's count as it stood at the time since.
	before uint64
	since  Time
}

// recent takes the count so far, and returns its growth within about the last second.
func (m *rateMeter) recent(now Time, traffic uint64) uint64 {
	recent := traffic - m.before
	if now.Sub(m.since) >= time.Second {
		m.before, m.since = traffic, now
	}
	return recent
}

// leave stops using the lane, and probing it.
func (l *directLane) leave() {
	l.works = false
	l.probe.stop()
}

// retryNow forgets the lane's failures.
func (l *directLane) retryNow(now Time) { l.retry, l.retryAt = 0, now }

// restart follows a change of medium or address.
func (l *directLane) restart(now Time) {
	l.leave()
	l.retryNow(now)
}

// suspect probes a lane that is in use. It stays in use meanwhile.
func (l *directLane) suspect(now Time) {
	if l.works {
		l.probe.start(now, 0)
	}
}

// worthProbing reports whether a session that has carried traffic packets so far has shown that
// the lane would pay. The bar is higher if either end has many sessions.
func (l *directLane) worthProbing(now Time, traffic uint64, many bool) bool {
	if !many {
		return traffic >= leastTraffic
	}
	return l.meter.recent(now, traffic) >= leastRate
}

// conclude acts on the result of the probe.
func (l *directLane) conclude(now Time, arrives bool) {
	l.probe.stop()
	l.works = arrives
	if l.retry = min(max(2*l.retry, minLaneRetry), maxLaneRetry); arrives {
		l.retry = 0
	}
	l.retryAt = now.Add(l.retry)
}

// tryDirectLane probes a lane that is not in use, if it is time to and the traffic calls for it.
func (s *Session) tryDirectLane(now Time) {
	p, e := &s.path, s.engine
	if p.direct.works || p.check.failed || now < p.direct.retryAt {
		return
	}
	if e.config.EagerLane || p.direct.worthProbing(now, s.traffic(), e.shared.sessions.Load() > fewSessions || s.life.peerHasMany) {
		p.direct.probe.start(now, 0)
	}
}

// traffic is about how many packets of data the session has sent and received.
func (s *Session) traffic() uint64 {
	return s.counters.DataPackets + max(uint64(s.in.received-s.in.origin)/basePacket, s.counters.MessagesReceived)
}
