package srcp

import "errors"

// FailureCause names the cause of a PeerError, for counting: "refused", "unreachable", "timeout",
// "reset", "peer_closed", "aborted", "key", "tls", "protocol", "too_large", "no_path" or "other".
type FailureCause string

const otherFailure FailureCause = "other"

var failureCauses = []struct {
	err  error
	name FailureCause
}{
	{ErrRefused, "refused"}, {ErrUnreachable, "unreachable"}, {ErrPeerTimeout, "timeout"}, {ErrReset, "reset"},
	{ErrPeerClosed, "peer_closed"}, {ErrAborted, "aborted"}, {ErrKey, "key"}, {ErrTLS, "tls"},
	{ErrProtocol, "protocol"}, {ErrTooLarge, "too_large"}, {ErrNoPath, "no_path"},
}

// countFailure needs the lock.
func (n *node) countFailure(cause error) {
	name := otherFailure
	for _, known := range failureCauses {
		if errors.Is(cause, known.err) {
			name = known.name
			break
		}
	}
	if n.failures == nil {
		n.failures = map[FailureCause]uint64{}
	}
	n.failures[name]++
}
