//go:build linux && !srcp_portable

package srcp_test

import (
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// errGone is the cause for a closed port, and errKilled for one that closes in a session.
var errGone, errKilled = srcp.ErrRefused, srcp.ErrReset

const (
	lanPort     = 7000
	lanWildcard = ":7000"
)

var (
	allPaths = []srcp.Path{srcp.PathXDP, srcp.PathAuto, srcp.PathUDP}
	overXDP  = srcp.Config{Path: srcp.PathXDP}
)

func at(addr netip.Addr) netip.AddrPort { return netip.AddrPortFrom(addr, lanPort) }

func listenOn(t testing.TB, h *testlan.Host, address string, config srcp.Config) (ep *srcp.Endpoint) {
	t.Helper()
	h.Do(func() { ep = listenAt(t, address, config) })
	return ep
}

// echoOn starts an echo at every address of h.
func echoOn(t testing.TB, h *testlan.Host, config srcp.Config) *srcp.Endpoint {
	t.Helper()
	ep := listenOn(t, h, lanWildcard, config)
	go echo(ep)
	return ep
}

func listenStreamOn(t testing.TB, h *testlan.Host, config srcp.Config) (l *srcp.Listener) {
	t.Helper()
	h.Do(func() { l = listenStreamAt(t, lanWildcard, config) })
	return l
}

func dialFrom(t testing.TB, h *testlan.Host, to netip.AddrPort, config srcp.Config) (c *srcp.Conn) {
	t.Helper()
	h.Do(func() { c = dial(t, to.String(), config) })
	return c
}

// awaitXDP talks to an echo until a run of round trips has gone by AF_XDP both ways.
func awaitXDP(t testing.TB, client *srcp.Endpoint, to netip.AddrPort) {
	t.Helper()
	eventually(t, "AF_XDP carries requests and replies", func() bool {
		before := client.Stats().XDP
		roundTrips(t, client, to, 1000, 1000, 1000, 1000)
		after := client.Stats().XDP
		return min(after.BytesSent-before.BytesSent, after.BytesReceived-before.BytesReceived) > 4000
	})
}

// udpCounter returns one of the host's UDP counters for IPv4, as /proc/net/snmp names them.
func udpCounter(t testing.TB, h *testlan.Host, name string) uint64 {
	t.Helper()
	table := strings.Split(h.Run("grep", "^Udp:", "/proc/net/snmp"), "\n")
	for i, heading := range strings.Fields(table[0]) {
		if heading == name {
			count, err := strconv.ParseUint(strings.Fields(table[1])[i], 10, 64)
			must(t, err)
			return count
		}
	}
	t.Fatalf("no UDP counter is called %s", name)
	return 0
}
