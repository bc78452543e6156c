package engine

import (
	"math"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// path is what a session knows of the way to its peer: the round trip, the congestion window,
// the packets in flight, how large they can be, and whether they can bypass the kernel.
type path struct {
	route packet.Route
	info  *packet.RouteInfo

	rtt        roundTrip
	congestion congestion
	flight     flight
	losses     lossRounds
	// singlyUntil is when packets may share a batch again.
	singlyUntil Time
	// retryAt is when the pacer, or a Network with no room, allows another try.
	// ringFull is set if it was the Network.
	retryAt  Time
	ringFull bool

	mtu     mtuSearch
	direct  directLane
	check   kernelCheck
	sharing sharing
	echoes  [wire.Questions]echo
}

// newPath takes the number before the session's first packet.
func newPath(origin number) path {
	return path{
		congestion: newCongestion(origin), flight: flight{largest: origin, lossAt: Never},
		singlyUntil: math.MinInt64, retryAt: Never,
		mtu:    mtuSearch{size: basePacket, probe: pathProbe{dueAt: Never}},
		direct: directLane{probe: pathProbe{dueAt: Never}},
		check:  kernelCheck{dueAt: Never},
	}
}

// open follows the session's opening, which was a round trip through the kernel.
func (p *path) open(now Time, route packet.Route) {
	p.route, p.info, p.check.passedAt = route, route.Info(), now
	p.mtu.clamp(p.ceiling())
}

// replaceRoute leads the session's packets to another address.
func (p *path) replaceRoute(route packet.Route) {
	p.route.Close()
	p.route = route
}

// migrate forgets what was learnt of the old route. Only a new port on the same host is
// likely to have the same round trip, window and MTU. last is the last packet sent.
func (p *path) migrate(now Time, sameHost bool, last number) {
	if !sameHost {
		p.rtt, p.congestion = roundTrip{}, newCongestion(last)
		p.mtu.restart(now, basePacket)
	}
	p.info = p.route.Info()
	p.mtu.clamp(p.ceiling())
	p.direct.restart(now)
	p.check = kernelCheck{passedAt: now, dueAt: Never}
}

// close releases the route, and keeps its last description.
func (p *path) close() {
	if p.route != nil {
		p.info = p.route.Info()
		p.route.Close()
		p.route = nil
	}
}

// followRoute probes afresh whatever a change of the route has put in question.
func (p *path) followRoute(now Time) {
	old := p.info
	if p.info = p.route.Info(); p.info == old {
		return
	}
	if p.info.Medium != old.Medium {
		p.direct.restart(now)
		p.congestion.limit(p.info.MaxInFlight)
		p.rtt.lossless = false
	}
	if p.info.MaxSize != old.MaxSize || p.info.MaxInFlight != old.MaxInFlight {
		p.mtu.restart(now, p.ceiling())
	}
}

func (p *path) chooseLane(now Time) packet.Lane {
	if p.direct.works && p.mayBypass(now) {
		return packet.Direct
	}
	return packet.Kernel
}

// ceiling is the largest packet size worth trying.
func (p *path) ceiling() int {
	if p.info.Medium == packet.SharedMemory {
		return max(minPacket, min(p.info.MaxSize, maxSharedPacket))
	}
	return max(minPacket, min(p.info.MaxSize, maxPacket))
}

func (p *path) deadline() Time {
	return min(p.retryAt, p.flight.lossAt, p.direct.probe.dueAt, p.mtu.probe.dueAt, p.check.dueAt)
}

// room is how many bytes of packets the congestion window has left.
func (p *path) room() int { return p.congestion.room(p.flight.bytes, p.mtu.size) }

// maySend reports whether the window and the pacer let a packet leave. If only the pacer
// does not, the deadline says when it will.
func (p *path) maySend(now Time, size int) bool {
	if p.room() < size {
		return false
	}
	if now < p.congestion.sendAt {
		p.retryAt = p.congestion.sendAt
		return false
	}
	return true
}

func (p *path) mayBatch(now Time) bool { return now >= p.singlyUntil }

func (p *path) clearRetry() { p.retryAt, p.ringFull = Never, false }

// noteRingFull follows a packet for which the Network had no room.
func (p *path) noteRingFull(now Time) { p.retryAt, p.ringFull = now.Add(congestedRetry), true }

// sent takes a packet with a payload. Sessions that never fill one never search for a larger size.
func (p *path) sent(sent sentPacket) {
	now, size := sent.sentAt, int(sent.size)
	p.flight.add(sent)
	p.congestion.pace(now, size, p.rtt.current())
	if size == p.mtu.size && p.mtu.mayGrow(now) {
		p.mtu.grow(now, p.ceiling())
	}
}

func (p *path) describe() (packet.Medium, string) {
	info := p.info
	if p.route != nil {
		info = p.route.Info()
	}
	switch {
	case info == nil:
		return packet.Socket, "the session is opening"
	case p.check.failed && info.Medium != packet.Socket:
		return packet.Socket, kernelSilent
	case p.direct.works || p.direct.retry == 0 || info.Medium == packet.Socket:
		return info.Medium, info.Reason
	}
	return packet.Socket, "the fast path is attached, but probes over it go unanswered"
}
