package engine

import (
	"math"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// Packet sizes, without UDP and IP headers.
const (
	// minPacket fits the 576 bytes that every IPv4 host accepts.
	minPacket = 548
	// basePacket fits IPv6's least MTU, and is assumed until a probe says otherwise.
	basePacket = 1200
	// maxPacket fills a jumbo frame. On loopback, larger ones would only make the
	// windows coarser.
	maxPacket = 8972
	// sizePrecision ends the search for the largest size that works.
	sizePrecision = 8
)

const (
	// A lane that is wrongly left is soon taken again, but a size is not. At 30%
	// loss these numbers of misses mislead once in 120 and once in 20 million trials.
	laneMisses = 4
	sizeMisses = 14
	// suspectLosses is how many rounds of loss, with no packet as large delivered,
	// put the size on trial.
	suspectLosses = 3
	// suspectTrains is how many rounds of loss, with nothing delivered, suggest a
	// path that drops segmentation batches. Packets then leave singly for
	// singlyTime, which is short because a wrong guess costs speed.
	suspectTrains = 6
	singlyTime    = time.Second

	// leastTraffic is how many packets of data, sent and received, start the first probe of
	// the lane. That takes four packets, as many as the whole of a brief session.
	leastTraffic = 8
	// Among many sessions it takes leastRate packets within a second. The lane's checks and
	// pings cost six a second, which would multiply the load of sessions that seldom speak.
	leastRate = 32

	minLaneRetry = 10 * time.Millisecond
	maxLaneRetry = 2 * time.Second
	sizeRetry    = 30 * time.Second
)

// path is what a session knows of the way to its peer: whether packets arrive
// without the via-kernel bit, and how large they can be.
type path struct {
	route packet.Route
	info  *packet.RouteInfo

	// direct is set while the Direct lane is believed to work. If it failed, it
	// is tried again after laneRetry, at laneRetryAt.
	direct bool
	// interrupted is set while a search for a larger size waits for a trial of this one.
	interrupted bool
	laneRetry   time.Duration
	laneRetryAt Time
	// trafficBefore is the session's count of packets as it stood at trafficAt.
	trafficBefore uint64
	trafficAt     Time

	// size is believed to work, and tooLarge not to.
	size, tooLarge int
	// trainPayload is the data in a full train of that size.
	trainPayload int
	sizeRetryAt  Time
	// lossRounds counts the losses since a packet of lostSize or more arrived.
	lossRounds, lostSize int
	// singlyUntil is when packets may share a batch again.
	singlyUntil Time

	trials [wire.Questions]trial
	echoes [wire.Questions]echo
	check  kernelCheck
}

func newPath() path {
	p := path{size: basePacket, trainPayload: basePacket, singlyUntil: math.MinInt64, check: kernelCheck{dueAt: Never}}
	for i := range p.trials {
		p.trials[i].dueAt = Never
	}
	return p
}

func (p *path) lane(now Time) packet.Lane {
	if p.direct && p.mayBypass(now) {
		return packet.Direct
	}
	return packet.Kernel
}

func (p *path) ceiling() int { return max(minPacket, min(p.info.MaxSize, maxPacket)) }

func (p *path) deadline() Time {
	return min(p.trials[wire.QuestionLane].dueAt, p.trials[wire.QuestionSize].dueAt, p.check.dueAt)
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
	case p.direct || p.laneRetry == 0 || info.Medium == packet.Socket:
		return info.Medium, info.Reason
	}
	return packet.Socket, "the fast path is attached, but probes over it go unanswered"
}

// followRoute starts afresh if the route has changed, and gives a lane that is
// not in use its next trial.
func (s *Session) followRoute(now Time) {
	p := &s.path
	if info := p.route.Info(); info != p.info {
		if info.Medium != p.info.Medium {
			p.direct, p.laneRetry, p.laneRetryAt = false, 0, now
			p.trials[wire.QuestionLane].stop()
		}
		resized := info.MaxSize != p.info.MaxSize
		p.info = info
		if resized {
			p.size, p.sizeRetryAt, p.interrupted = min(p.size, p.ceiling()), now, false
			p.trials[wire.QuestionSize].stop()
		}
	}
	if !p.direct && !p.check.failed && now >= p.laneRetryAt && (s.engine.config.EagerLane || s.busyEnough(now)) {
		p.trials[wire.QuestionLane].start(now, 0)
	}
}

// busyEnough reports whether the session has shown that the direct lane would pay.
func (s *Session) busyEnough(now Time) bool {
	p, e := &s.path, s.engine
	received := uint64(s.in.received-position(e.config.Origin)) / basePacket
	traffic := s.counters.DataPackets + max(received, s.counters.MessagesReceived)
	if e.shared.sessions.Load() <= fewSessions && !s.life.peerCrowded {
		return traffic >= leastTraffic
	}
	busy := traffic-p.trafficBefore >= leastRate
	if now.Sub(p.trafficAt) >= time.Second {
		p.trafficBefore, p.trafficAt = traffic, now
	}
	return busy
}

// doubtLane puts the lane on trial. It stays in use meanwhile.
func (p *path) doubtLane(now Time) {
	if p.direct {
		p.trials[wire.QuestionLane].start(now, 0)
	}
}

// wantLarger is called for a full packet. Sessions that send none never search.
func (p *path) wantLarger(now Time) {
	if now >= p.sizeRetryAt && !p.trials[wire.QuestionSize].running() {
		p.tooLarge, p.sizeRetryAt = p.ceiling()+1, Never
		if p.size < p.ceiling() {
			p.trials[wire.QuestionSize].start(now, p.ceiling())
		}
	}
}

func (p *path) delivered(size int) {
	if size >= p.lostSize {
		p.lossRounds = 0
	}
}

// lost takes a round of losses, the smallest of which had size bytes.
func (p *path) lost(now Time, size int) {
	p.lostSize = size
	t := &p.trials[wire.QuestionSize]
	// A search for a larger size can take longer than the session has, if this one fails too.
	if p.lossRounds++; p.lossRounds >= hopefulRounds && t.running() && t.size > p.size {
		t.stop()
		p.interrupted = true
	}
	if p.lossRounds >= suspectLosses && !t.running() {
		p.lossRounds = 0
		t.start(now, p.size)
	}
}

// abandonSize falls back to the smallest packets without waiting for probes, which under
// heavy loss can take longer than the session has.
func (p *path) abandonSize(now Time) {
	if t := &p.trials[wire.QuestionSize]; p.size > minPacket {
		t.size = p.size
		p.verdict(now, wire.QuestionSize, false)
	}
}

// verdict acts on a finished trial.
func (p *path) verdict(now Time, q wire.Question, arrives bool) {
	t := &p.trials[q]
	t.stop()
	if q == wire.QuestionLane {
		p.direct = arrives
		if p.laneRetry = min(max(2*p.laneRetry, minLaneRetry), maxLaneRetry); arrives {
			p.laneRetry = 0
		}
		p.laneRetryAt = now.Add(p.laneRetry)
		return
	}
	interrupted := p.interrupted
	switch p.interrupted = false; {
	case arrives && t.size <= p.size:
		if !interrupted {
			return
		}
	case arrives:
		p.size = t.size
	case t.size <= p.size:
		p.size, p.tooLarge = minPacket, t.size
	default:
		p.tooLarge = t.size
	}
	if p.tooLarge-p.size > sizePrecision {
		t.start(now, (p.size+p.tooLarge)/2)
	} else {
		p.sizeRetryAt = now.Add(sizeRetry)
	}
}
