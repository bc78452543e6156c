package srcp_test

import (
	"errors"
	"net"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

func TestKeepAliveSetters(t *testing.T) {
	// Left alone, neither side would ping within the test's patience.
	client, _ := streamPair(t, srcp.Config{KeepAlive: time.Hour, PeerTimeout: 3 * time.Hour})
	sent := func() uint64 { return client.Stats().UDP.PacketsSent }
	wantPings := func() {
		before := sent()
		eventually(t, "keepalives flow", func() bool { return sent() > before+20 })
	}
	must(t, client.SetKeepAlivePeriod(10*time.Millisecond))
	wantPings()
	must(t, errors.Join(client.SetKeepAlive(false), client.SetKeepAlivePeriod(10*time.Millisecond)))
	eventually(t, "keepalives stop", func() bool {
		before := sent()
		time.Sleep(4 * moment)
		return sent() == before
	})
	must(t, client.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: -1}))
	wantPings()
}

func TestSetNoDelaySendsEachWriteAlone(t *testing.T) {
	const writes = 100
	client, _ := streamPair(t, srcp.Config{})
	must(t, client.SetNoDelay(true))
	for range writes {
		write(t, client, "x")
	}
	if sent := client.Stats().UDP.PacketsSent; sent < writes {
		t.Fatalf("%d writes left in %d packets", writes, sent)
	}
}
