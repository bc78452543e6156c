package srcp

import (
	"net/netip"
	"testing"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route"
)

func TestOnlyAFailedChoiceOfPathIsAFallback(t *testing.T) {
	for reason, want := range map[string]bool{
		route.UDPRequested: false, route.OnThisHost: false, route.LookingUp: false, "eth0 is down": true,
	} {
		s := engine.SessionStats{Peer: netip.MustParseAddrPort("192.0.2.1:7000"), Medium: packet.Socket, Reason: reason}
		if got := sessionStats(&s).Fallback; got != want {
			t.Errorf("with the reason %q, Fallback is %v", reason, got)
		}
	}
}
