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
	// trafficBefore is the session's count of packets as it stood at trafficAt.
	trafficBefore uint64
	trafficAt     Time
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
	busy := traffic-l.trafficBefore >= leastRate
	if now.Sub(l.trafficAt) >= time.Second {
		l.trafficBefore, l.trafficAt = traffic, now
	}
	return busy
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
	traffic := s.counters.DataPackets + max(uint64(s.in.received-s.in.origin)/basePacket, s.counters.MessagesReceived)
	if e.config.EagerLane || p.direct.worthProbing(now, traffic, e.shared.sessions.Load() > fewSessions || s.life.peerHasMany) {
		p.direct.probe.start(now, 0)
	}
}
