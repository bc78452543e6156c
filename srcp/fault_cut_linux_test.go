//go:build linux && !srcp_portable

package srcp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

var faultFast = []faultCase{{path: srcp.PathXDP}, {path: srcp.PathAuto, key: faultKey, ipv6: true}}

// faultHeld sends a message that must not arrive yet. It returns the check that it does in the end.
func faultHeld(t *testing.T, from, to *faultEnd) (arrives func()) {
	t.Helper()
	before := to.Stats().MessagesReceived
	must(t, from.post(to.addr, faultLone))
	time.Sleep(10 * moment)
	wantEqual(t, "the messages that passed", to.Stats().MessagesReceived-before, 0)
	return func() { must(t, to.verify(faultLone)) }
}

func TestANewRuleCutsTheFastPath(t *testing.T) {
	t.Parallel()
	faultEach(t, []string{"input", "output"}, func(t *testing.T, hook string) {
		faultEach(t, faultFast, func(t *testing.T, c faultCase) {
			hosts := c.lan(t, 2).Hosts
			k := c.talk(t, hosts, srcp.Config{PeerTimeout: time.Hour})
			k.onItsPath()
			hosts[1].Run("nft", fmt.Sprintf("table inet guard { chain c { type filter hook %s priority 0; udp dport %d drop; }; }", hook, lanPort))
			start, posted := time.Now(), 0
			eventually(t, "both ends say why they left the fast path", func() bool {
				must(t, k.a.post(k.b.addr, 1))
				must(t, k.b.post(k.a.addr, 1))
				posted++
				time.Sleep(moment)
				a, b := k.a.peer(t), k.b.peer(t)
				return a.Path == srcp.PathUDP && b.Path == srcp.PathUDP && strings.Contains(a.Reason, "firewall") && strings.Contains(b.Reason, "firewall")
			})
			t.Log("cut after", time.Since(start))

			from, to := k.a, k.b
			if hook == "output" {
				from, to = to, from
			}
			arrives := faultHeld(t, from, to)
			hostRun(hosts[1], "nft flush ruleset")
			for range posted {
				must(t, k.a.verify(1))
				must(t, k.b.verify(1))
			}
			arrives()
			k.onItsPath()
			k.finish()
		})
	})
}

func TestAnInboundIPsecPolicyStopsPlainPackets(t *testing.T) {
	t.Parallel()
	faultEach(t, faultFast, func(t *testing.T, c faultCase) {
		a, b := testlan.Pair(t)
		k := c.talk(t, []*testlan.Host{a, b}, srcp.Config{PeerTimeout: time.Hour})
		k.onItsPath()
		hostRun(b, fmt.Sprintf("ip xfrm policy add src %v dst %v dir in tmpl proto esp mode transport", k.a.addr.Addr(), k.b.addr.Addr()))
		// This only draws the receiver's attention, and may pass before the kernel's announcement is read.
		posted := 0
		eventually(t, "the reason is IPsec", func() bool {
			must(t, k.a.post(k.b.addr, 1))
			posted++
			time.Sleep(moment)
			return strings.Contains(k.b.peer(t).Reason, "an IPsec policy applies")
		})
		arrives := faultHeld(t, k.a, k.b)
		hostRun(b, "ip xfrm policy flush")
		for range posted {
			must(t, k.b.verify(1))
		}
		arrives()
		k.onItsPath()
		k.finish()
	})
}
