package srcp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// The causes of a PeerError, for errors.Is.
var (
	// ErrRefused means that nothing listens at the peer's port, or that the peer turned
	// the session down. So nothing was delivered. It also matches syscall.ECONNREFUSED.
	ErrRefused = engine.ErrRefused
	// ErrUnreachable means that a session could not be opened because there is no
	// route or no such host, or a firewall rejects it. It also matches the kernel's
	// errno, such as syscall.ENETUNREACH or syscall.EHOSTUNREACH.
	ErrUnreachable = engine.ErrUnreachable
	// ErrPeerTimeout means that the peer did not answer for Config.PeerTimeout.
	// It also matches syscall.ETIMEDOUT.
	ErrPeerTimeout = engine.ErrTimeout
	// ErrReset means that the peer was killed, restarted, or gave the session up. It also
	// matches syscall.ECONNRESET.
	ErrReset = engine.ErrReset
	// ErrPeerClosed means that the peer closed before reading all that was sent.
	// It also matches syscall.EPIPE.
	ErrPeerClosed = engine.ErrPeerClosed
	// ErrAborted means that one side's program aborted the session. It also matches
	// syscall.ECONNRESET.
	ErrAborted = engine.ErrAborted
	// ErrKey means that the two sides have no key in common, or only one has a key.
	ErrKey = engine.ErrKey
	// ErrTLS means that one side did not accept the other's certificate, or that only one uses TLS.
	// If this side's checks failed, errors.As also finds the error from crypto/tls or crypto/x509.
	ErrTLS = engine.ErrTLS
	// ErrProtocol means that one side broke the protocol.
	ErrProtocol = engine.ErrProtocol
)

// Errors that a call returns directly. The first two can also cause a PeerError.
var (
	// ErrTooLarge means that a message exceeds either side's Config.MaxMessage.
	ErrTooLarge = engine.ErrTooLarge
	// ErrNoPath means that Config.Path cannot be set up.
	ErrNoPath = packet.ErrNoPath
	// ErrTooManyPeers means that a new session would exceed Config.MaxPeers.
	ErrTooManyPeers = engine.ErrTooManyPeers
	// ErrWouldBlock means that there was no room to send a message, or none to receive.
	ErrWouldBlock = errors.New("srcp: the call would have to wait")
)

// PeerError reports the failure of a session.
type PeerError struct {
	Peer netip.AddrPort
	// Err is the cause: it matches one of this package's errors.
	Err error
	// Detail explains the cause to people, on one line. For ErrAborted it quotes
	// the reason that was given.
	Detail string
	// Unconfirmed is how many of the last messages sent may not have reached the
	// peer's program. All earlier ones reached its endpoint. A stream counts each
	// Write, or each 32 KiB of a larger one, as a message.
	Unconfirmed int

	// errno is zero, or says more than the cause does.
	errno syscall.Errno
}

// Error names the peer, the cause and the number of messages that are unconfirmed.
func (e *PeerError) Error() string {
	text := fmt.Sprintf("srcp: peer %v: %v", e.Peer, e.Err)
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	if e.Unconfirmed == 1 {
		return text + " (1 message unconfirmed)"
	}
	return fmt.Sprintf("%s (%d messages unconfirmed)", text, e.Unconfirmed)
}

// Unwrap returns the cause.
func (e *PeerError) Unwrap() error { return e.Err }

// Is matches the errors that TCP gives in the same case.
func (e *PeerError) Is(target error) bool {
	errno, ok := target.(syscall.Errno)
	// A TCP peer that closes with bytes unread sends a reset.
	unread := errors.Is(e.Err, ErrPeerClosed) && e.Unconfirmed > 0
	return ok && errno != 0 && (errno == e.errno || errno == e.causeErrno() || errno == syscall.ECONNRESET && unread)
}

// As finds the syscall.Errno that TCP gives in the same case.
func (e *PeerError) As(target any) bool {
	errno, ok := target.(*syscall.Errno)
	found := cmp.Or(e.errno, e.causeErrno())
	if ok = ok && found != 0; ok {
		*errno = found
	}
	return ok
}

func (e *PeerError) causeErrno() syscall.Errno {
	switch is := func(cause error) bool { return errors.Is(e.Err, cause) }; {
	case is(ErrRefused):
		return syscall.ECONNREFUSED
	case is(ErrReset), is(ErrAborted), is(ErrProtocol):
		return syscall.ECONNRESET
	case is(ErrPeerClosed):
		return syscall.EPIPE
	case is(ErrPeerTimeout):
		return syscall.ETIMEDOUT
	}
	return 0
}

// Timeout reports whether the cause is ErrPeerTimeout, as a net.Error does.
func (e *PeerError) Timeout() bool { return errors.Is(e.Err, ErrPeerTimeout) }

// Temporary is false: the session is over.
func (e *PeerError) Temporary() bool { return false }

// peerError returns nil for no failure.
func peerError(f *engine.Failure) error {
	if f == nil {
		return nil
	}
	errno, _ := errors.AsType[syscall.Errno](f.SoftError)
	return &PeerError{Peer: f.Peer, Err: f.Cause, Detail: f.Detail, Unconfirmed: f.Unconfirmed, errno: errno}
}

// peerErrors returns a lone failure as a bare *PeerError, and several joined.
func peerErrors(failures []*engine.Failure) error {
	if len(failures) == 1 {
		return peerError(failures[0])
	}
	var errs []error
	for _, f := range failures {
		errs = append(errs, peerError(f))
	}
	return errors.Join(errs...)
}

// stoppedError is why a session that has stopped takes no more messages.
func stoppedError(s *engine.Session) error {
	if f := s.Report(); f != nil {
		return peerError(f)
	}
	return &PeerError{Peer: s.Remote(), Err: ErrPeerClosed}
}

// ShortBufferError means that the next message does not fit the buffer. The
// message is set aside, for a call with a larger one or for Discard. It matches io.ErrShortBuffer.
type ShortBufferError struct {
	// Size is the message's.
	Size int
	From netip.AddrPort
}

// Error gives the size that is needed.
func (e *ShortBufferError) Error() string {
	return fmt.Sprintf("srcp: the message from %v needs a buffer of %d bytes", e.From, e.Size)
}

// Unwrap returns io.ErrShortBuffer.
func (e *ShortBufferError) Unwrap() error { return io.ErrShortBuffer }

// network is the Net of a net.OpError.
const network = "srcp"

// withoutOp returns what a *net.OpError in err wraps, or else err, for another to wrap.
func withoutOp(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

// opError wraps an error as package net would, for code that looks for net.Error.
func opError(op string, addr netip.AddrPort, err error) error {
	wrapped := &net.OpError{Op: op, Net: network, Err: err}
	if addr.IsValid() {
		wrapped.Addr = net.UDPAddrFromAddrPort(addr)
	}
	return wrapped
}
