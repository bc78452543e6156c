// Package engine is the SRCP protocol: sessions, acknowledgements, loss
// recovery, and flow and congestion control. It has no I/O, clock or goroutine
// of its own, and is not safe for concurrent use.
//
// Its driver repeats these steps:
//
//  1. Pass in what has arrived, with Receive and Fault.
//  2. Once the Deadline has passed: read the clock, pass in everything that
//     arrived before that reading on every medium, and call Expire with it. So
//     a packet that waits in one medium is never taken for lost.
//  3. Call Transmit, and also after any call on the application's behalf that
//     leaves the engine Active.
//
// A Session coordinates these parts:
//
//	sender    the send queue: sender.go, framing.go, holding.go, admission.go
//	receiver  reassembly, credit and acknowledgements: receiver.go, credit.go, acks.go
//	path      round trip, congestion, loss detection, MTU and lane: path.go, recovery.go, mtu.go, lane.go
//	packer    packet numbers, headers and trailers: packer.go
//	liveness  pings, keepalives and suspected failures: liveness.go, keepalive.go, suspicion.go
//	ending    the closing handshake and the Failure: ending.go
//	trust     what the peer has shown of its key or certificate: trust.go, keys.go, renewal.go
package engine

import (
	"cmp"
	"container/list"
	"fmt"
	"hash"
	"io"
	"math"
	"math/rand/v2"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// congestedRetry is how soon to try again when the Network has no room: about
// the time that a full transmit ring takes to make some.
const congestedRetry = 50 * time.Microsecond

// The budgets bound the work of one call, and so the time for which the driver holds its
// lock, however many sessions there are.
const (
	// sessionBudget is the turns that one Transmit gives, and packetBudget the packets
	// after which it starts no further turn.
	sessionBudget = 64
	packetBudget  = 4 * packet.MaxBatchPackets
	// expireBudget is the sessions whose timers one Expire runs.
	expireBudget = 256
)

// Signal wakes whoever waits for a condition that may now hold. It is raised
// from inside the engine, and must not call back.
type Signal interface{ Raise() }

func raise(s Signal) {
	if s != nil {
		s.Raise()
	}
}

// Engine is the protocol state of one endpoint.
type Engine struct {
	// Readers is raised when Peek or Accept has something new, and Writers when
	// any session's queue shrinks or any session ends.
	Readers, Writers Signal

	config  Config
	network packet.Network
	shared  *Shared
	random  *rand.ChaCha8
	cookies hash.Hash
	// sealed is set with keys or TLS, and never changes.
	sealed bool

	sessions map[wire.SessionID]*Session // the live ones, by our id
	peers    map[peerKey]*peer
	// held counts sessions against MaxPeers: the live ones, and those that ended
	// with something unread. peak is the most since the tables last shrank.
	held, peak int
	halfOpen   halfOpenTable
	// serving is the TLS handshakes under way in which we are the server.
	serving handshakeTable
	// trustChanges counts the calls of Recheck.
	trustChanges int
	refused      refusedOpenings
	// lastSent and lastHeard spare a run of calls for one peer the look-up.
	lastSent, lastHeard *Session

	timers    timers
	absence   absenceTracker
	keepAlive keepAlivePolicy
	// bulkWarmUntil is bulkMemory after any session's last batch.
	bulkWarmUntil Time
	// answers counts the acknowledgements that earn retries.
	answers uint64
	// keepAliveAnswers counts the answers in rounds of keepalives, for KeepAliveRound.
	keepAliveAnswers uint64
	// active is the sessions that may have something to send, served in turn.
	active queue[*Session]
	// unflushed is set while the Network has packets queued. If a flush leaves some, flushAt
	// is when to try again, and ringFullSince is when that first happened.
	unflushed              bool
	flushAt, ringFullSince Time

	burst      burst
	memory     memory
	pages      pagePool
	inbox      queue[*peer]
	aside      setAside
	direct     directDelivery
	readCursor readCursor
	// unrouted is what waits for Reroute.
	unrouted  []pendingRoute
	arrivals  queue[*Session]
	pathError error
	// unacknowledged is the sessions with bytes queued or in flight.
	unacknowledged []*Session
	failures       list.List // of *Session, oldest first
	// owed counts the failures that Failures has yet to report. It may be too high, but is never too low.
	owed int
	// forgotten sums up the failures that were pushed out of that list.
	forgotten *Failure
	// counters covers retired sessions and packets outside any.
	counters Counters
	health   packet.Health
	inflow   packet.Inflow
	// lastMedium and lastReason describe the last retired session that had opened.
	lastMedium packet.Medium
	lastReason string

	// Scratch space, kept so that nothing is allocated per packet.
	incoming, outgoing wire.Data
	control, copied    []byte
	// answered is set once the datagram at hand has drawn a packet outside a session.
	answered bool
}

// New returns an engine with no sessions.
func New(config Config, network packet.Network) (*Engine, error) {
	var seed [32]byte
	if _, err := io.ReadFull(config.Random, seed[:]); err != nil {
		return nil, fmt.Errorf("reading random bytes: %w", err)
	}
	if config.Kind == wire.Stream {
		config.MaxMessage = MaxChunk
	}
	e := &Engine{
		config:        config,
		network:       network,
		sealed:        config.Keys != nil || config.TLS != nil,
		random:        rand.NewChaCha8(seed),
		sessions:      map[wire.SessionID]*Session{},
		peers:         map[peerKey]*peer{},
		halfOpen:      newHalfOpenTable(config.PeerTimeout),
		flushAt:       Never,
		absence:       absenceTracker{promised: Never, backAt: math.MinInt64},
		shared:        cmp.Or(config.Shared, new(Shared)),
		ringFullSince: Never,
		memory:        newMemory(config),
	}
	e.keepAlive = newKeepAlivePolicy(&config, e.shared)
	e.cookies = newCookieMAC(e.random)
	return e, nil
}

// Deadline is when Expire is next needed. It is up to date after Transmit.
func (e *Engine) Deadline() Time {
	e.absence.promised = min(e.timers.next(), e.halfOpen.deadline(), e.flushAt)
	return e.absence.promised
}

// Expire runs the timers due at asOf, for at most expireBudget sessions. If more are due,
// the Deadline stays in the past. The caller must have passed in every packet that
// arrived before asOf.
func (e *Engine) Expire(asOf Time) {
	e.applyDeferredAck()
	// An asOf from before an absence would start timeouts that include it. The driver will come again.
	if e.noteAbsence(asOf); asOf < e.absence.postponedAt {
		return
	}
	for left := expireBudget; left > 0 && e.timers.next() <= asOf; left-- {
		s := e.timers[0]
		e.timers.update(s, Never)
		s.touch()
		s.expire(asOf)
	}
	e.halfOpen.expire(asOf)
}

// Active reports whether Transmit has anything to do.
func (e *Engine) Active() bool { return e.active.len() > 0 || e.unflushed || e.direct.owed != nil }

// Transmit serves the active sessions in turn, each with at most two batches, until it
// has used up sessionBudget or packetBudget. It reports whether there is more that may be
// sent now, and the next call carries on with the session whose turn it is. A driver that
// does its other work between calls keeps bulk from holding anything up.
func (e *Engine) Transmit(now Time) (more bool) {
	e.applyDeferredAck()
	e.noteAbsence(now)
	sessions, packets := sessionBudget, packetBudget
	// The second round is for what a full batch leaves of a message.
	for range 2 {
		for turns := e.active.len(); turns > 0 && sessions > 0 && packets > 0; turns-- {
			sessions, packets = sessions-1, packets-e.active.pop().takeTurn(now)
		}
	}
	if e.unflushed {
		e.flush(now)
	}
	return e.active.len() > 0
}

// takeTurn serves a session that has just left Engine.active, and returns its cost in packets.
func (s *Session) takeTurn(now Time) (packets int) {
	before := s.packer.last
	full := s.state != stateEnded && s.transmit(now, nil)
	s.active = false
	if s.schedule(); full {
		s.touch()
		// A batch of larger packets has fewer, and takes as long.
		return packet.MaxBatchPackets
	}
	return int(s.packer.last - before)
}

// flush sends what the Network has queued, so no later packet shares its batch.
func (e *Engine) flush(now Time) {
	faults, again := e.network.Flush()
	e.unflushed, e.flushAt = again, Never
	if again {
		// A ring that stays full is tried less and less often.
		e.ringFullSince = min(e.ringFullSince, now)
		e.flushAt = now.Add(min(congestedRetry+now.Sub(e.ringFullSince)/4, maxRetry))
	} else {
		e.ringFullSince = Never
	}
	for i := range faults {
		e.Fault(now, &faults[i])
	}
}

// Live is the number of sessions that have not ended.
func (e *Engine) Live() int { return len(e.sessions) }

// newID returns an id that no session has, half-open or not.
func (e *Engine) newID() wire.SessionID {
	for {
		id := wire.SessionID(e.random.Uint64())
		if e.sessions[id] == nil && e.halfOpen.byID[id] == nil {
			return id
		}
	}
}
