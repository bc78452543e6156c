package daemon_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

// sendUntil keeps a session busy, whether or not its messages arrive, until ep gives that reason.
func sendUntil(t *testing.T, from *srcp.Endpoint, to *node, ep *srcp.Endpoint, reason string) {
	t.Helper()
	eventually(t, "the reason is "+reason, func() bool {
		must(t, from.SendTo([]byte("busy"), to.at()))
		stats := ep.Stats()
		return stats.Path == srcp.PathUDP && strings.Contains(stats.Reason, reason)
	})
}

// wantCut shows that nothing more gets from one endpoint to the other.
func wantCut(t *testing.T, from, to *srcp.Endpoint, at *node) {
	t.Helper()
	before := to.Stats().MessagesReceived
	must(t, from.SendTo([]byte("cut"), at.at()))
	time.Sleep(500 * time.Millisecond)
	if n := to.Stats().MessagesReceived - before; n > 0 {
		t.Fatalf("%d messages passed", n)
	}
}

// sendUntilFast sends until messages go through both daemons.
func sendUntilFast(t *testing.T, from, to *srcp.Endpoint, at *node) {
	t.Helper()
	eventually(t, "the daemons carry a message", func() bool {
		before := to.Stats().Daemon.BytesReceived
		must(t, from.SendTo(make([]byte, 1000), at.at()))
		must(t, from.Flush(testContext(t)))
		return to.Stats().Daemon.BytesReceived > before+1000 && to.Stats().Path == srcp.PathDaemon
	})
}

// sink starts an endpoint at n.at() that reads every message, and sends none.
func (n *node) sink() *srcp.Endpoint {
	ep := n.listen(fmt.Sprint(":", port), srcp.PathDaemon)
	go func() {
		buf := make([]byte, 1000)
		for err := error(nil); err == nil; {
			_, _, err = ep.RecvFrom(buf)
		}
	}()
	return ep
}

func TestANewRuleCutsASession(t *testing.T) {
	for _, hook := range []string{"input", "output"} {
		t.Run(hook, func(t *testing.T) {
			a, b := servedPair(t)
			client, server := a.listen(":0", srcp.PathDaemon), b.sink()
			sendUntilFast(t, client, server, b)
			guarded := map[string]*node{"input": b, "output": a}[hook]
			guarded.Run("nft", fmt.Sprintf("table inet guard { chain c { type filter hook %s priority 0; udp dport %d drop; }; }", hook, port))
			start := time.Now()
			sendUntil(t, client, b, client, "firewall")
			sendUntil(t, client, b, server, "firewall")
			t.Log("cut after", time.Since(start))
			wantCut(t, client, server, b)
			guarded.run("nft flush ruleset")
			sendUntilFast(t, client, server, b)
		})
	}
}

// An unprivileged client cannot see policies, so the daemon must drop the packets.
func TestInboundIPsecIsNotBypassed(t *testing.T) {
	a, b := servedPair(t)
	client, server := a.listen(":0", srcp.PathDaemon), b.sink()
	sendUntilFast(t, client, server, b)
	b.run("ip xfrm policy add src 10.77.0.1 dst 10.77.0.2 dir in tmpl proto esp mode transport")
	sendUntil(t, client, b, server, "an IPsec policy applies")
	wantCut(t, client, server, b)
	b.run("ip xfrm policy flush")
	sendUntilFast(t, client, server, b)
}
