package srcp_test

import (
	"testing"

	"github.com/srcp/srcp/srcp"
)

func TestASlowReaderThatVanishesDoesNotAnswer(t *testing.T) {
	client, server := pair(t, srcp.Config{Path: srcp.PathUDP})
	relay := newRelay(t, server.AddrPort())
	defer client.Abort(relay.addr, "the test is over")
	msg := make([]byte, 1000)
	limitIs := func(want srcp.Limit) bool {
		for _, s := range srcp.ReadProcessStats().Sessions {
			if s.Peer == relay.addr && s.SendQueue > 0 {
				return s.Limit == want
			}
		}
		return false
	}
	var before srcp.Stats
	eventually(t, "the peer's window is full", func() bool {
		for client.TrySendTo(msg, relay.addr) == nil {
		}
		stats := client.Stats()
		steady := stats.DataPackets == before.DataPackets && stats.WindowBlocked > 4*moment
		before = stats
		return steady && limitIs(srcp.LimitPeerReader)
	})
	// This stops the relay in both directions.
	relay.set(func([]byte, func([]byte)) { <-t.Context().Done() })
	eventually(t, "the peer is said not to answer", func() bool { return limitIs(srcp.LimitNoAnswer) })
}
