package engine

import (
	"net/netip"

	"github.com/srcp/srcp/internal/protocol/packet"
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
//
// Its state is in a few parts, each changed by its own methods. They do not know the Session,
// whose methods pass packets, times and results between them.
type Session struct {
	// Readers is raised when a stream has something new to read, and Writers when
	// the queue shrinks, a receipt arrives or the state changes.
	Readers, Writers Signal

	engine *Engine
	peer   *peer
	addr   packet.Addr
	id     wire.SessionID
	state  state
	// proven is set once a packet has come that only the peer could have sent
	// after accepting this session.
	proven bool

	out    sender
	in     receiver
	path   path
	packer packer
	life   liveness
	ending ending
	// opening is nil after stateOpening, and migration unless packets have come from another address.
	opening   *opening
	migration *migration
	// trust is nil in plain text.
	trust    *trust
	counters Counters

	membership
}

// membership is a session's place in the engine's collections.
type membership struct {
	timer timer
	// unacknowledgedIndex is its place in Engine.unacknowledged, while it has bytes queued.
	unacknowledgedIndex int
	// active is set while it is in Engine.active, and listedAsHeld while it is in burst.held.
	active, listedAsHeld bool
	// retired is set once the engine has forgotten it.
	retired bool
}

func (e *Engine) newSession(now Time, addr packet.Addr, id wire.SessionID) *Session {
	origin := number(e.config.Origin)
	empty := buffer{pool: &e.pages, base: position(origin)}
	s := &Session{
		engine: e, addr: addr, id: id,
		out:    newSender(empty, &e.memory.sendMemory, &e.config),
		in:     newReceiver(empty, &e.memory.receiveMemory),
		path:   newPath(origin),
		packer: packer{last: origin},
		life:   newLiveness(now),
		ending: ending{retryAt: Never},
	}
	if e.sealed {
		s.trust = newTrust()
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
