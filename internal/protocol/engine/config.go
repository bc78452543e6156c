package engine

import (
	"io"
	"time"

	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// Config is an Engine's settings. There are no defaults at this level.
type Config struct {
	Kind wire.Kind
	// Port is the endpoint's own. It is zero if each session has one, from Dial.
	Port uint16
	// Listen admits sessions that others open.
	Listen bool
	// At most one of Keys and TLS is set, and neither for plain text.
	Keys seal.Ring
	TLS  Handshaker
	// Refused, if set, is told of each peer that is turned away. It must not call back.
	Refused func(Refusal)
	// Failed, unless nil, is told the Cause of each session's Failure. It must not call back.
	Failed     func(cause error)
	MaxMessage int
	MaxPeers   int
	// MaxMemory bounds, for each direction, the bytes held beyond the sessions'
	// initial credits.
	MaxMemory   int
	PeerTimeout time.Duration
	KeepAlive   time.Duration
	// IdlePings also pings a peer after a second or so of silence, to notice one that was killed.
	IdlePings bool
	// EagerLane tries the direct lane from the start, without waiting for traffic that would repay it.
	EagerLane bool
	// Shared is the process's, or nil for an engine that is alone in it. Network tells apart
	// engines for which the same address means different hosts, as in two network namespaces.
	Shared  *Shared
	Network uint64
	// NoHold sends every message at once.
	NoHold bool
	// Events puts the opening and end of sessions among the Deliveries.
	Events bool
	// AckEveryPacket answers each data packet with an acknowledgement of its own.
	// Only a simulation sets it, to show what implicit and group ones save.
	AckEveryPacket bool
	// Random supplies session ids, the cookie secret and ephemeral keys.
	Random io.Reader
	// Origin is where positions, packet numbers and message counts start. The
	// protocol says zero; a simulation starts both sides just below a wrap.
	Origin int64
}

// Constants of the protocol, on which both sides rely.
const (
	// initialCredit is the credit that a session starts with and can always get
	// back, whatever the other sessions hold.
	initialCredit = 64 << 10
	// ackGroup is how many data packets one acknowledgement may cover. An ACK
	// costs as much as a data packet, so this makes it under 2% of a bulk transfer.
	ackGroup = 64
	// ackDelay is how long after its last packet a smaller group waits for a
	// reply to ride on. It is about what a sleeping Go program needs to answer,
	// and the floor of the probe timeout.
	ackDelay = 250 * time.Microsecond
	// losslessAckDelay takes its place on shared memory, where there is no loss to find. Each
	// acknowledgement by itself would wake both processes.
	losslessAckDelay = 40 * time.Millisecond
	// maxLateness is how many packets may overtake one that is still accepted.
	// It keeps a 32-bit position unambiguous, and outlasts any window.
	maxLateness = 1 << 14

	// MaxChunk is the largest message in a stream. It is within the initial credit,
	// so that a stream never waits for memory.
	MaxChunk = initialCredit / 2
)

// maxWindow bounds the bytes that one session queues, has in flight, or gives
// credit for. It fills 100 Gbit/s at a round trip of 300 µs.
const maxWindow = 4 << 20

// MaxMemory is the Config's. It needs no lock.
func (e *Engine) MaxMemory() int { return e.config.MaxMemory }

// Listening reports whether the engine admits sessions.
func (e *Engine) Listening() bool { return e.config.Listen }

// Sealed reports whether sessions are encrypted. It needs no lock.
func (e *Engine) Sealed() bool { return e.sealed }

// PeerTimeout is the Config's.
func (e *Engine) PeerTimeout() time.Duration { return e.config.PeerTimeout }
