package engine

import "time"

// Limit is what holds a session back.
type Limit uint8

// The limits. Package srcp documents them.
const (
	LimitNone Limit = iota
	LimitOpening
	LimitClosing
	LimitNoAnswer
	LimitCredentials
	LimitPeerReader
	LimitOwnReader
	LimitLoss
	LimitNetwork
)

const (
	// notableLoss is a loss rate that takes three recent losses to reach, so one alone is not reported.
	notableLoss = 0.01
	// notableSilence is far beyond a round trip and its retries.
	notableSilence = time.Second
)

// limit is for statistics, and decides nothing.
func (s *Session) limit(now Time) Limit {
	o := &s.out
	inFlight, lossy := o.next > o.acked, o.queued() > 0 && s.path.congestion.lossRate > notableLoss
	switch {
	case s.state == stateOpening:
		return LimitOpening
	case s.Stopped():
		return LimitClosing
	case (inFlight || o.queued() > 0 && s.Silent()) && now.Sub(max(o.movedAt, s.life.heardAt)) > notableSilence:
		return LimitNoAnswer
	case o.suspended:
		return LimitCredentials
	// The bytes behind a lost packet also fill the peer's window, however fast it reads.
	case o.stall.obstacle == peerWindow && (!inFlight || !lossy):
		return LimitPeerReader
	case s.in.hasDelivery() && int(s.in.credit.limit-s.in.received) < basePacket:
		return LimitOwnReader
	case lossy:
		return LimitLoss
	case o.stall.obstacle == congestionWindow:
		return LimitNetwork
	}
	return LimitNone
}

// obstacle is what keeps queued bytes from being sent.
type obstacle uint8

const (
	noObstacle obstacle = iota
	peerWindow
	congestionWindow
)

// stall times the present obstacle.
type stall struct {
	obstacle obstacle
	since    Time
}

func (st *stall) set(now Time, o obstacle, c *Counters) {
	if o != st.obstacle {
		st.charge(now, c)
		*st = stall{o, now}
	}
}

func (st *stall) charge(now Time, c *Counters) {
	switch st.obstacle {
	case peerWindow:
		c.WindowBlocked += now.Sub(st.since)
	case congestionWindow:
		c.CongestionBlocked += now.Sub(st.since)
	case noObstacle:
	}
}
