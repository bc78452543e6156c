package cat

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"

	"github.com/srcp/srcp/srcp"
)

// stdioError is a failure of standard input or output, which no other peer would mend.
type stdioError struct {
	action string
	cause  error
}

func (e *stdioError) Error() string { return fmt.Sprintf("cannot %s: %v", e.action, e.cause) }

func (e *stdioError) Unwrap() error { return e.cause }

func inputError(err error) error { return newStdioError("read standard input", err) }

func outputError(err error) error { return newStdioError("write standard output", err) }

// newStdioError returns nil for no error.
func newStdioError(action string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &stdioError{action, err}
}

func isStdioError(err error) bool {
	_, ok := errors.AsType[*stdioError](err)
	return ok
}

// explain words an error for someone who knows the command and not the library.
func explain(err error) string {
	if peerErr, ok := errors.AsType[*srcp.PeerError](err); ok {
		return fmt.Sprintf("%v: %s", peerErr.Peer, explainPeer(peerErr))
	}
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Sprintf("cannot look up %q: %s", dnsErr.Name, dnsErr.Err)
	}
	// This trouble lies with the options rather than with the address.
	if opErr, ok := errors.AsType[*net.OpError](err); ok && (opErr.Addr == nil || errors.Is(err, srcp.ErrNoPath)) {
		return opErr.Err.Error()
	}
	return strings.TrimPrefix(err.Error(), "srcp: ")
}

// refusals rewords the details that are addressed to programmers.
var refusals = strings.NewReplacer(
	"its limit of peers (Config.MaxPeers)", "its limit of waiting senders",
	"reach it with SendTo", "give --messages",
	"reach it with Dial", "leave out --messages",
	"the peer is not accepting sessions", "the listener is busy with another sender (with -k it would queue them)",
)

func explainPeer(e *srcp.PeerError) string {
	switch {
	case errors.Is(e, srcp.ErrAborted):
		return e.Detail
	case errors.Is(e, srcp.ErrReset) && strings.Contains(e.Detail, "port has closed"):
		return "connection lost: " + e.Detail
	case errors.Is(e, srcp.ErrRefused):
		return "connection refused: " + refusals.Replace(e.Detail)
	case errors.Is(e, srcp.ErrPeerClosed):
		return "the peer closed the connection without reading everything"
	case errors.Is(e, srcp.ErrKey):
		return e.Detail + ": give both ends the same --key-file"
	case errors.Is(e, srcp.ErrTLS):
		return "TLS: " + strings.Replace(e.Detail, "in SRCP_SERVER_NAME", "with --server-name", 1)
	case e.Detail == "":
		return e.Err.Error()
	}
	return fmt.Sprintf("%v: %s", e.Err, e.Detail)
}
