package engine

import (
	"errors"
	"net/netip"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// Causes of a Failure. Package srcp exports and documents them.
var (
	ErrRefused     = errors.New("refused")
	ErrUnreachable = errors.New("unreachable")
	ErrTimeout     = errors.New("timed out")
	ErrReset       = errors.New("reset")
	ErrPeerClosed  = errors.New("closed by the peer")
	ErrAborted     = errors.New("aborted")
	ErrKey         = errors.New("keys do not match")
	ErrTLS         = errors.New("TLS authentication failed")
	ErrProtocol    = errors.New("protocol violation")
	ErrTooLarge    = errors.New("message too large")
)

// Reasons why a message was not queued.
var (
	// ErrFull lasts until the session's Writers signal.
	ErrFull = errors.New("the peer's queue is full")
	// ErrNoMemory does too.
	ErrNoMemory     = errors.New("the endpoint's queues are full")
	ErrTooManyPeers = errors.New("too many peers")
	ErrEnded        = errors.New("the stream is closed for writing")
)

// Failure is the end of a session that may have lost something.
type Failure struct {
	Peer netip.AddrPort
	// Cause is one of the errors above, or wraps packet.ErrNoPath.
	Cause error
	// Detail is for people, and safe to print.
	Detail string
	// Unconfirmed is how many of the last messages sent may not have been delivered.
	Unconfirmed int
	// SoftError is the kernel's word on why the peer could not be reached, or nil.
	SoftError error
	// Local is set if this side's application aborted.
	Local bool
}

// tlsError is ErrTLS, and also what crypto/tls gave as the reason.
type tlsError struct{ reason error }

func (tlsError) Error() string     { return ErrTLS.Error() }
func (e tlsError) Unwrap() []error { return []error{ErrTLS, e.reason} }

func explainRefusal(r wire.Refusal, ours *Config) (detail string, cause error) {
	switch r {
	case wire.RefuseFull:
		return "the peer has reached its limit of peers (Config.MaxPeers)", ErrRefused
	case wire.RefuseKind:
		if detail = "the peer takes streams, not messages: reach it with Dial"; ours.Kind == wire.Stream {
			detail = "the peer takes messages, not streams: reach it with SendTo"
		}
		if ours.TLS != nil {
			detail += "; or its release is too old for TLS"
		}
		return detail, ErrRefused
	case wire.RefuseNoPath:
		return "the peer cannot set up the path that it was told to use", ErrRefused
	case wire.RefuseKeyMissing:
		if ours.TLS != nil {
			return "this side uses TLS and the peer a key", ErrTLS
		}
		return "the peer needs a key and this side has none", ErrKey
	case wire.RefuseKeyUnwanted:
		return "this side has a key and the peer has none", ErrKey
	case wire.RefuseKeyWrong:
		return "the peer has a different key", ErrKey
	case wire.RefuseTLSMissing:
		return "the peer needs TLS and this side does not use it", ErrTLS
	case wire.RefuseTLSUnwanted:
		return "this side needs TLS and the peer has no certificates", ErrTLS
	default:
		return "the peer is not accepting sessions", ErrRefused
	}
}
