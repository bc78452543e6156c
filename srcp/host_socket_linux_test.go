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

// hostBulkPaths are those on which bulk goes through the socket.
var hostBulkPaths = []srcp.Path{srcp.PathAuto, srcp.PathUDP}

func hostSetOption(t testing.TB, h *testlan.Host, option, value int) {
	t.Helper()
	must(t, unix.SetsockoptInt(hostSocket(t, h), unix.SOL_SOCKET, option, value))
}

func TestHostSegmentationFailsLate(t *testing.T) {
	hostEach(t, hostBulkPaths, func(t *testing.T, config srcp.Config) {
		k := hostPairTalk(t, config)
		x := k.transfer().advance(t)
		// The kernel will not segment for a socket that sends no checksums.
		hostSetOption(t, k.a, unix.SO_NO_CHECK, 1)
		x.finish(t)
		eventually(t, "bulk leaves a packet at a time", func() bool {
			before, datagrams := k.client.Stats(), udpCounter(t, k.a, "OutDatagrams")
			roundTrips(t, k.client, k.to, 1<<20)
			if config.Path == srcp.PathAuto {
				return k.client.Stats().XDP.BytesSent-before.XDP.BytesSent > 1<<20
			}
			return udpCounter(t, k.a, "OutDatagrams")-datagrams > 1<<20/1500
		})
	})
}

func TestHostReceiveBufferIsSmall(t *testing.T) {
	hostEach(t, hostBulkPaths, func(t *testing.T, config srcp.Config) {
		k := hostPairTalk(t, config)
		hostSetOption(t, k.b, unix.SO_RCVBUF, 16<<10)
		x := k.transfer()
		eventually(t, "the buffer overflows", func() bool { return udpCounter(t, k.b, "RcvbufErrors") > 0 })
		x.finish(t)
		k.awaitPath(t)
	})
}

func TestHostQdiscIsSlow(t *testing.T) {
	hostEach(t, hostBulkPaths, func(t *testing.T, config srcp.Config) {
		k := hostPairTalk(t, config)
		hostRun(k.a, "tc qdisc add dev eth0 root tbf rate 20mbit burst 16kb limit 8mb")
		k.transfer().finish(t)
		if stats := k.client.Stats(); stats.Retransmissions > stats.DataPackets/2 {
			t.Fatalf("%d of %d packets were sent again, though the queue lost none", stats.Retransmissions, stats.DataPackets)
		}
		if report := hostRun(k.a, "tc -s qdisc show dev eth0"); strings.Contains(report, "overlimits 0 ") {
			t.Fatalf("the qdisc delayed nothing: %s", report)
		}
		k.awaitPath(t)
	})
}

// It measures the whole process, so it does not run in parallel.
func TestHostSendBufferIsFull(t *testing.T) {
	for _, path := range hostBulkPaths {
		t.Run(string(path), func(t *testing.T) {
			k := hostPairTalk(t, srcp.Config{Path: path})
			x := k.transfer().advance(t)
			hostSetOption(t, k.a, unix.SO_SNDBUF, 16<<10)
			hostRun(k.a, "tc qdisc add dev eth0 root tbf rate 200kbit burst 4kb limit 8mb")
			eventually(t, "the buffer is full", func() bool { return udpCounter(t, k.a, "SndbufErrors") > 0 })
			hostWantRest(t)
			hostRun(k.a, "tc qdisc change dev eth0 root tbf rate 100mbit burst 16kb limit 8mb")
			x.finish(t)
			k.awaitPath(t)
		})
	}
}

func TestHostICMPErrorsCostOthersNothing(t *testing.T) {
	hostEach(t, allPaths, func(t *testing.T, config srcp.Config) {
		k := hostPairTalk(t, config)
		k.b.Run("sh", "-c", "echo 0 >/proc/sys/net/ipv4/icmp_ratemask")
		const closedPorts = 200
		for port := range uint16(closedPorts) {
			send(t, k.client, netip.AddrPortFrom(k.b.IP4, 9000+port), "lost")
			roundTrips(t, k.client, k.to, 1000, 20000)
		}
		for port := range uint16(closedPorts) {
			closed := netip.AddrPortFrom(k.b.IP4, 9000+port)
			wantPeerError(t, k.client.FlushPeer(patient(t), closed), srcp.ErrRefused, closed, 1)
		}
		// A late acknowledgement can cause a retransmission, but that one arrives twice.
		must(t, k.client.Flush(patient(t)))
		if again, twice := k.client.Stats().Retransmissions, k.server.Stats().Drops.Duplicate; again > twice {
			t.Fatalf("%d packets were sent again, of which only %d had arrived", again, twice)
		}
		k.awaitPath(t)
	})
}

func TestHostCongestionMarksAreHeeded(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"ip", "ip6"} {
		t.Run(version, func(t *testing.T) {
			hostEach(t, []srcp.Path{srcp.PathXDP, srcp.PathUDP}, func(t *testing.T, config srcp.Config) {
				lan := testlan.Bridged(t, 2)
				a, b := lan.Hosts[0], lan.Hosts[1]
				k := newHostTalk(t, a, b, map[string]netip.Addr{"ip": b.IP4, "ip6": b.IP6}[version], config)
				window := func() int { return k.client.Stats().Peers[0].CongestionWindow }
				x := k.transfer()
				eventually(t, "the window halves with nothing lost", func() bool {
					defer lan.Heal()
					x.advance(t)
					before, from := k.client.Stats().Retransmissions, window()
					// Only data is marked, and only if it says that it understands.
					lan.Fault("meta length > 1000 " + version + " ecn ect0 " + version + " ecn set ce")
					x.advance(t)
					return window() < from/2 && k.client.Stats().Retransmissions == before
				})
				x.finish(t)
				stats := k.server.Stats()
				wantEqual(t, "data mostly by AF_XDP", stats.XDP.BytesReceived > stats.UDP.BytesReceived, config.Path == srcp.PathXDP)
			})
		})
	}
}
