//go:build !linux || srcp_portable

package srcp_test

import (
	"testing"

	"github.com/srcp/srcp/srcp"
)

// These are the causes for a closed port, which only silence gives away here.
var errGone, errKilled = srcp.ErrPeerTimeout, srcp.ErrPeerTimeout

func TestXDPIsUnavailable(t *testing.T) {
	_, err := srcp.Listen(loopback, srcp.Config{Path: srcp.PathXDP})
	wantError(t, err, srcp.ErrNoPath)
	wantText(t, err.Error(), "use the path auto or udp")
}
