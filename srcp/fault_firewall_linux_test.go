//go:build linux && !srcp_portable

package srcp_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

const (
	// faultConntrack is how long a firewall remembers a flow: enough for a busy
	// session's ping, each second, to be late.
	faultConntrack = 3 * time.Second
	faultForgotten = faultConntrack + time.Second

	faultDenied = "chain inet guard denied"
	faultOpened = "chain inet guard opened"
)

// faultGuard lets in only what h has asked for, and new flows to one port.
func faultGuard(h *testlan.Host, openPort int) {
	h.Run("nft", fmt.Sprintf(`table inet guard {
		chain denied { meta l4proto udp counter; }
		chain opened { counter accept; }
		chain input {
			type filter hook input priority 0; policy drop;
			ct state established,related accept
			icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept
			udp dport %d goto opened
			goto denied
		}
	}`, openPort))
	for _, name := range []string{"udp_timeout", "udp_timeout_stream"} {
		h.Run("sh", "-c", fmt.Sprintf("echo %.0f > /proc/sys/net/netfilter/nf_conntrack_%s", faultConntrack.Seconds(), name))
	}
}

func TestStatefulFirewalls(t *testing.T) {
	t.Parallel()
	faultEach(t, []string{"busy", "idle", "idle with late keepalives"}, func(t *testing.T, manner string) {
		faultEach(t, faultBoth, func(t *testing.T, c faultCase) {
			lan := c.lan(t, 2)
			client, server := lan.Hosts[0], lan.Hosts[1]
			faultGuard(client, lanPort+1)
			faultGuard(server, lanPort)
			keepAlive := map[string]time.Duration{"idle": faultConntrack / 3, "idle with late keepalives": 2 * faultConntrack}[manner]
			k := c.talk(t, lan.Hosts, srcp.Config{KeepAlive: keepAlive})
			k.onItsPath()
			flows := server.Counted(faultOpened)
			wantPositive(t, "new flows", flows)

			switch manner {
			case "busy":
				for start := time.Now(); time.Since(start) < faultForgotten; time.Sleep(moment) {
					must(t, faultPass(k.b, k.a, faultLone, 9000))
				}
			case "idle":
				time.Sleep(faultForgotten)
			default:
				time.Sleep(faultForgotten + time.Second) // The last ping comes a second into the gap.
			}
			// Only the client's firewall stands in this direction.
			must(t, faultPass(k.b, k.a, faultSizes...))
			k.onItsPath()

			lapsed := func() bool { return server.Counted(faultOpened) > flows || client.Counted(faultDenied) > 0 }
			if keepAlive > faultConntrack {
				eventually(t, "a firewall shows that it forgot the flow", lapsed)
			} else {
				wantEqual(t, "a firewall forgot the flow", lapsed(), false)
			}
			k.finish()
		})
	})
}

func TestRejectedOpeningFailsWithoutATimeout(t *testing.T) {
	a, b := testlan.Pair(t)
	b.Run("nft", "add table inet guard; add chain inet guard in { type filter hook input priority 0; };"+
		"add rule inet guard in meta l4proto udp reject with icmpx admin-prohibited")
	absent := b.IP4.Next()
	for _, addr := range []netip.Addr{b.IP4, b.IP6, absent} {
		ep := listenOn(t, a, ":0", srcp.Config{PeerTimeout: time.Hour})
		send(t, ep, at(addr), "anyone there?")
		wantPeerError(t, ep.Flush(patient(t)), srcp.ErrUnreachable, at(addr), 1)
	}
}
