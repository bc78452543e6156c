//go:build linux && !srcp_portable

package srcp_test

import (
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// hostWithCard gives a the bridge br0, whose port stands in for a card with LRO, and returns
// the address of b on that network. hack/kernels does the same with a real driver.
func hostWithCard(t *testing.T) (a, b *testlan.Host, to netip.AddrPort) {
	a, b = testlan.Pair(t)
	a.Run("sh", "-ec", `ip link add br0 up type bridge
		ip link add card link eth0 up master br0 type macvlan mode passthru
		ip address add 10.78.0.1/24 dev br0
		ethtool -K card lro on || true`) // It reports that the parent keeps LRO from working.
	hostRun(b, "ip address add 10.78.0.2/24 dev eth0")
	return a, b, at(netip.MustParseAddr("10.78.0.2"))
}

func TestHostCardIsLeftAloneUnlessAsked(t *testing.T) {
	t.Parallel()
	a, b, to := hostWithCard(t)
	before := hostRun(a, "ethtool -k card")
	echoOn(t, b, srcp.Config{Path: srcp.PathUDP})
	client := listenOn(t, a, lanWildcard, srcp.Config{})
	roundTrips(t, client, to, 1000)
	eventually(t, "the route is settled", func() bool { return settled(client.Stats()) })
	for _, remedy := range []string{"srcpd", "Config.Interface", "SRCP_INTERFACE", "the path xdp"} {
		wantText(t, client.Stats().Reason, remedy)
	}
	wantEqual(t, "attached", a.XDPAttached(), false)
	wantEqual(t, "the card's settings", hostRun(a, "ethtool -k card"), before)
}

// A program may exit as soon as Close returns, long before its attachment ends.
func TestHostCardIsRestoredByTheLastClose(t *testing.T) {
	t.Setenv("SRCP_INTERFACE", "br0")
	a, b, to := hostWithCard(t)
	before := hostRun(a, "ethtool -k card")
	listenStreamOn(t, b, srcp.Config{Path: srcp.PathUDP})
	first, last := dialFrom(t, a, to, srcp.Config{}), dialFrom(t, a, to, srcp.Config{})
	eventually(t, "a program is attached", a.XDPAttached)
	must(t, first.Close())
	wantEqual(t, "restored while in use", hostRun(a, "ethtool -k card") == before, false)
	must(t, last.Close())
	wantEqual(t, "the card's settings", hostRun(a, "ethtool -k card"), before)
}

func TestHostCardIsRestoredByACloseDuringAttaching(t *testing.T) {
	t.Setenv("SRCP_INTERFACE", "br0")
	a, b, to := hostWithCard(t)
	before := hostRun(a, "ethtool -k card")
	listenStreamOn(t, b, srcp.Config{Path: srcp.PathUDP})
	c := dialFrom(t, a, to, srcp.Config{})
	eventually(t, "attaching has begun", func() bool { return !strings.Contains(c.Stats().Reason, "looked up") })
	must(t, c.Close())
	wantEqual(t, "attached", a.XDPAttached(), true)
	wantEqual(t, "the card's settings", hostRun(a, "ethtool -k card"), before)
}

func TestHostVerifierWantsAnotherCapability(t *testing.T) {
	t.Parallel()
	a, _ := testlan.Pair(t)
	oldVerifier := func() error { return refuse(unix.SYS_BPF, 0, unix.BPF_PROG_LOAD, unix.EACCES) }
	_, err := listenConfined(t, a, oldVerifier, srcp.Config{Path: srcp.PathXDP})
	wantError(t, err, srcp.ErrNoPath)
	wantText(t, err.Error(), "CAP_PERFMON")
}
