package engine

import (
	"math"
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// state is a session's stage of life. It only moves forward, and may skip:
//
//	opening → open → closing → ended
type state uint8

const (
	// stateOpening queues messages and waits for the peer's answer.
	stateOpening state = iota
	stateOpen
	// stateClosing has sent its status and waits for the reply.
	stateClosing
	// stateEnded still delivers the whole messages that it holds.
	stateEnded
)

// Session is one conversation with a peer, from its opening to its end. A peer
// that restarts gets a new one.
type Session struct {
	// Readers is raised when a stream has something new to read, and Writers when
	// the queue shrinks, a receipt arrives or the state changes.
	Readers, Writers Signal

	engine     *Engine
	peer       *peer
	addr       packet.Addr
	id, peerID wire.SessionID
	state      state
	// proven is set once a packet has come that only the peer could have sent
	// after accepting this session.
	proven bool
	// cipher is nil without a key.
	cipher *seal.Cipher
	// last is the number of the last packet sent, and medium what carried it.
	last   number
	medium packet.Medium

	opening    *opening
	out        sender
	flight     flight
	rtt        roundTrip
	congestion congestion
	in         receiver
	acks       acknowledger
	credit     credit
	path       path
	life       liveness
	retries    retries
	ending     ending
	// migration is nil unless packets have come from another address.
	migration *migration
	// noHold starts as Config.NoHold.
	noHold bool

	// listedAsHeld is set while the session is in burst.held.
	listedAsHeld bool
	// retired is set once the engine has forgotten the session.
	retired bool
	// active is set while the session is in Engine.active.
	active bool
	// deadline is the earliest of the session's timers. wakeAt and timerIndex
	// belong to Engine.timers.
	deadline, wakeAt Time
	timerIndex       int
	counters         Counters
}

func (e *Engine) newSession(now Time, addr packet.Addr, id wire.SessionID) *Session {
	origin := e.config.Origin
	start, first := position(origin), number(origin)
	empty := buffer{pool: &e.pages, base: start}
	s := &Session{
		engine: e, addr: addr, id: id, last: first, deadline: Never, noHold: e.config.NoHold,
		out: sender{
			buffer: empty, acked: start, next: start, end: start, submitted: start, unfilled: filled, limit: start + allowance,
			maxMessage: e.config.MaxMessage, heldUntil: Never, retryAt: Never, abandoned: math.MaxInt64,
		},
		flight:     flight{largest: first, lossAt: Never},
		congestion: congestion{window: initialWindow, slowStart: true, recovery: first},
		in:         receiver{buffer: empty, read: start, parsed: start, received: start, needed: start + 1, newest: first, newestData: first},
		acks:       acknowledger{largest: first, reported: first, dueAt: Never, gapAt: Never},
		credit:     credit{limit: start + allowance, advertised: start + allowance, reviewAt: start + creditStep},
		path:       newPath(),
		life:       liveness{heardAt: now, kernelAt: now, doubtEndsAt: Never},
		ending:     ending{retryAt: Never},
	}
	e.sessions[id] = s
	e.shared.sessions.Add(1)
	e.held++
	e.peak = max(e.peak, e.held)
	e.timers.add(s)
	e.attach(s)
	s.touch()
	return s
}

// Addr returns the session's addresses. Local is zero while it is opening.
func (s *Session) Addr() packet.Addr { return s.addr }

// Remote is the peer's address.
func (s *Session) Remote() netip.AddrPort { return s.addr.Remote }

// Opened reports whether the peer has ever accepted the session.
func (s *Session) Opened() bool { return s.path.info != nil }

// Stopped reports whether the session can send and receive no more.
func (s *Session) Stopped() bool { return s.state >= stateClosing }

// Ended reports whether the session is over on the network.
func (s *Session) Ended() bool { return s.state == stateEnded }

// Failure is why the session failed, or nil.
func (s *Session) Failure() *Failure { return s.ending.failure }

// Active reports whether the next Transmit will look at the session.
func (s *Session) Active() bool { return s.active }

// touch has the next Transmit look at the session.
func (s *Session) touch() {
	if !s.active {
		s.active = true
		s.engine.active.push(s)
	}
}

// progress wakes everyone who waits for the session to move.
func (s *Session) progress() {
	raise(s.Writers)
	raise(s.engine.Writers)
}

// schedule brings the deadline up to date.
func (s *Session) schedule() {
	switch s.state {
	case stateOpening:
		if s.deadline = s.failureDeadline(); s.opening.terms == nil {
			s.deadline = min(s.deadline, s.opening.retryAt)
		}
	case stateOpen:
		s.deadline = min(s.out.heldUntil, s.out.retryAt, s.flight.lossAt, s.acks.deadline(),
			s.path.deadline(), s.pingDeadline(), s.failureDeadline(), s.credit.deadline())
		if s.out.jammed {
			// What is overdue stays so until the Network has room.
			s.deadline = s.out.retryAt
		}
	case stateClosing:
		s.deadline = s.ending.retryAt
	case stateEnded:
		return
	}
	if s.deadline < s.wakeAt {
		s.engine.timers.set(s, s.deadline)
	}
}

// expire runs the timers that draw a conclusion from silence. Those that only
// send something are noticed by transmit.
func (s *Session) expire(asOf Time) {
	if s.state != stateClosing && s.failureDeadline() <= asOf {
		s.giveUp(asOf)
		return
	}
	if s.state != stateOpen {
		return
	}
	if s.acks.gapAt < asOf {
		s.acks.settleGap(asOf, s.in.ranges.len() > 0)
	}
	if s.flight.lossAt <= asOf {
		s.settleFlight(asOf, &ackOutcome{})
	}
	if s.pingDeadline() <= asOf {
		s.pingTimeout(asOf)
	}
	if s.path.check.dueAt <= asOf {
		s.checkTimeout(asOf)
	}
	if s.credit.deadline() <= asOf {
		s.engine.evictStalled(asOf)
	}
}

// backoff is how long to wait for an answer after so many have failed to come.
// The first few waits are equal, since on a LAN a silence is mostly plain loss.
func (s *Session) backoff(failures int, limit time.Duration) time.Duration {
	const equalWaits, maxDoublings = 2, 20
	return min(s.rtt.patience()<<min(max(0, failures-equalWaits), maxDoublings), max(limit, s.rtt.patience()))
}

// receive takes an authentic packet, numbered n.
func (s *Session) receive(now Time, a *arrival, n number) {
	if n == s.in.newest || n <= s.in.newest-maxLateness {
		s.counters.Drops[DropDuplicate]++
		return
	}
	var err error
	switch a.header.Type {
	case wire.TypeData:
		err = s.receiveData(now, a, n)
	case wire.TypeClose:
		err = s.receiveClose(now, a.body())
	default:
		err = s.receiveProbe(now, a)
	}
	if err != nil {
		s.counters.Drops[DropImpossible]++
		return
	}
	if n > s.in.newest {
		s.heard(now, n)
	}
	s.counters.Received[a.Medium].count(len(a.bytes))
	switch {
	case s.active:
	case a.header.Type == wire.TypeData && s.quiet(now):
		s.schedule()
	default:
		s.touch()
	}
}

// quiet reports whether a data packet has left nothing to send yet, as is usual
// for a request or a reply.
func (s *Session) quiet(now Time) bool {
	return s.state == stateOpen && s.out.queued() == 0 && s.acks.dueAt > now && !s.ending.draining &&
		!s.credit.hungry && s.in.needed <= s.credit.limit
}

// heard notes the newest packet yet.
func (s *Session) heard(now Time, n number) {
	if n != s.in.newest+1 {
		s.acks.gapAt = min(s.acks.gapAt, now)
	}
	s.in.newest, s.life.heardAt, s.life.trouble = n, now, nil
	s.settleRetries(now)
	if !s.proven {
		s.proven = true
		s.progress()
	}
}

func (s *Session) receiveData(now Time, a *arrival, n number) error {
	d := &s.engine.incoming
	if err := d.Parse(a.body()); err != nil || s.state != stateOpen {
		return err
	}
	start := wire.Expand(d.Position, s.in.received)
	end := start + position(len(d.Payload))
	if end > s.credit.advertised {
		return ErrProtocol
	}
	if n > s.in.newestData {
		// Each data packet tells the peer's whole state, so only the newest counts.
		if !s.plausible(d) {
			return ErrProtocol
		}
		s.acknowledged(now, d)
		s.in.newestData = n
		s.noteDemand(now, d.Flags, end)
		if len(d.Payload) == 0 {
			s.life.peerCrowded = d.Flags&wire.Crowded != 0
			s.life.peerPinged = s.life.peerPinged || d.Flags&wire.AckNow != 0 && a.header.ViaKernel && n > number(s.engine.config.Origin)+1
		}
		if d.Flags&wire.Stalled != 0 {
			s.path.doubtLane(now)
		}
	}
	s.acks.note(now, n, n > s.in.newest+1, d, a)
	if len(d.Payload) > 0 {
		s.noteInflow(d)
		s.path.noteDelivery(now)
		if s.store(now, start, d.Payload); s.in.ranges.overdue() {
			s.acks.settleGap(now, true)
		}
		if (s.in.ranges.overdue() || s.engine.config.AckEveryPacket) && s.state == stateOpen {
			s.sendEmpty(now, s.path.lane(now), 0)
		}
	}
	return nil
}

func unseal(cipher *seal.Cipher, a *arrival, n number) bool {
	if cipher == nil {
		return !a.header.Keyed && wire.ChecksumOK(a.bytes)
	}
	return a.header.Keyed && cipher.Open(a.bytes, int64(n))
}

// overhead is the size of a packet with an empty body.
func (s *Session) overhead() int {
	if s.cipher != nil {
		return wire.HeaderSize + wire.TagSize
	}
	return wire.HeaderSize + wire.ChecksumSize
}

// header is that of the next packet.
func (s *Session) header(kind wire.Type, lane packet.Lane, size int) wire.Header {
	return wire.Header{
		Type: kind, ViaKernel: lane == packet.Kernel, Keyed: s.cipher != nil,
		Length: size, Session: s.peerID, Number: wire.Low(s.last + 1),
	}
}

// begin starts a packet in the Network's memory and returns it with its header
// written. If there is no room it returns nil, and the session is tried again.
func (s *Session) begin(now Time, kind wire.Type, lane packet.Lane, bodySize int) []byte {
	h := s.header(kind, lane, s.overhead()+bodySize)
	s.engine.unflushed = true
	b := s.path.route.Reserve(lane, h.Length, 1)
	if b == nil {
		s.out.retryAt, s.out.jammed = now.Add(congestedRetry), true
		return nil
	}
	h.Put(b)
	s.last++
	return b
}

// finish protects and queues the packet from begin.
func (s *Session) finish(b []byte) {
	if s.cipher == nil {
		wire.PutChecksum(b)
	} else {
		s.seal(b, s.last)
	}
	s.commit(1, len(b))
}

func (s *Session) seal(b []byte, n number) {
	if s.cipher.Seal(b, int64(n)) != nil {
		// Lose the packet rather than send it in the clear.
		clear(b)
	}
}

func (s *Session) commit(packets, size int) {
	s.medium = s.path.route.Commit()
	s.counters.Sent[s.medium].add(Traffic{Packets: uint64(packets), Bytes: uint64(packets * size)})
}

// body returns the empty body of a packet from begin, to append to.
func body(b []byte) []byte { return b[wire.HeaderSize:wire.HeaderSize] }
