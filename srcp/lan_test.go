//go:build linux && !srcp_portable

package srcp_test

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

var lanSizes = []int{0, 1, 1400, 1500, 65536, 1 << 20}

func TestEveryPairingOfPaths(t *testing.T) {
	for _, clientPath := range allPaths {
		for _, serverPath := range allPaths {
			t.Run(fmt.Sprint(clientPath, " to ", serverPath), func(t *testing.T) {
				t.Parallel()
				a, b := testlan.Pair(t)
				a.Run("ip", "address", "add", "fe80::a/64", "dev", "eth0")
				b.Run("ip", "address", "add", "fe80::b/64", "dev", "eth0")
				server, client := echoOn(t, b, srcp.Config{Path: serverPath}), listenOn(t, a, ":0", srcp.Config{Path: clientPath})
				for _, addr := range []netip.Addr{b.IP4, b.IP6, netip.MustParseAddr("fe80::b%eth0")} {
					clientBefore, serverBefore := client.Stats().XDP, server.Stats().XDP
					uses := func(path srcp.Path, ep *srcp.Endpoint, before srcp.Traffic) bool {
						now := ep.Stats().XDP
						return path == srcp.PathUDP || min(now.BytesSent-before.BytesSent, now.BytesReceived-before.BytesReceived) > 10000
					}
					eventually(t, fmt.Sprint("AF_XDP is in use for ", addr), func() bool {
						roundTrips(t, client, at(addr), 1000)
						return uses(clientPath, client, clientBefore) && uses(serverPath, server, serverBefore)
					})
					roundTrips(t, client, at(addr), lanSizes...)
				}
				wantEqual(t, "a program on the client", a.XDPAttached(), clientPath != srcp.PathUDP)
				wantEqual(t, "a program on the server", b.XDPAttached(), serverPath != srcp.PathUDP)
				wantEqual(t, "the client on UDP", client.Stats().Path == srcp.PathUDP, clientPath == srcp.PathUDP)
				wantEqual(t, "corrupt packets", client.Stats().Drops.Corrupt+server.Stats().Drops.Corrupt, 0)
				must(t, errors.Join(client.Close(), server.Close()))
				wantEqual(t, "a program after Close", a.XDPAttached() || b.XDPAttached(), false)
			})
		}
	}
}

func TestXDPBypassesTheKernel(t *testing.T) {
	for name, c := range map[string]struct {
		config srcp.Config
		link   testlan.Option
		reason string
	}{
		"generic":             {srcp.Config{Attach: srcp.AttachGeneric}, testlan.Queues(1), "generic mode"},
		"driver":              {srcp.Config{Attach: srcp.AttachDriver}, testlan.Queues(1), "driver mode"},
		"four queues":         {srcp.Config{}, testlan.Queues(4), "queues: 4"},
		"four queues, driver": {srcp.Config{Attach: srcp.AttachDriver}, testlan.Queues(4), "queues: 4"},
		"jumbo frames":        {srcp.Config{}, testlan.MTU(9000), "AF_XDP on eth0"},
		"named, with a key":   {srcp.Config{Interface: "eth0", Key: srcp.NewKey()}, testlan.Wire(), "AF_XDP on eth0"},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := testlan.Pair(t, c.link)
			c.config.Path = srcp.PathXDP
			echoOn(t, b, c.config)
			// Consecutive ports send on different queues.
			var clients []*srcp.Endpoint
			for port := range 4 {
				client := listenOn(t, a, fmt.Sprint(":", 8000+port), c.config)
				awaitXDP(t, client, at(b.IP4))
				wantText(t, client.Stats().Reason, c.reason)
				clients = append(clients, client)
			}
			for _, client := range clients {
				// A stall on a busy machine sends a session to the socket for a while.
				throughKernels := median(9, func() uint64 {
					before := a.InOctets() + b.InOctets()
					roundTrips(t, client, at(b.IP4), 1<<20)
					return a.InOctets() + b.InOctets() - before
				})
				if throughKernels > 2<<20/100 {
					t.Errorf("%d bytes of a 1 MiB echo went through the kernels", throughKernels)
				}
			}
		})
	}
}

func TestThroughAGateway(t *testing.T) {
	a, b, _ := testlan.Routed(t)
	echoOn(t, b, overXDP)
	client := listenOn(t, a, ":0", overXDP)
	for _, addr := range []netip.Addr{b.IP4, b.IP6} {
		awaitXDP(t, client, at(addr))
		roundTrips(t, client, at(addr), lanSizes...)
	}
}

func TestTheNextHopChangesItsMAC(t *testing.T) {
	a, b, router := testlan.Routed(t)
	echoOn(t, b, overXDP)
	client := listenOn(t, a, ":0", overXDP)
	awaitXDP(t, client, at(b.IP4))
	// The router announces the change, as one that takes over from another does.
	router.Run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/conf/eth0/arp_notify")
	router.Run("ip", "link", "set", "eth0", "address", "02:00:00:00:77:77")
	awaitXDP(t, client, at(b.IP4))
	roundTrips(t, client, at(b.IP4), lanSizes...)
	must(t, client.Close())
}

func TestRepliesComeFromTheAddressContacted(t *testing.T) {
	for _, path := range allPaths {
		t.Run(string(path), func(t *testing.T) {
			a, b := testlan.Pair(t)
			b.Run("ip", "address", "add", "10.77.0.99/24", "dev", "eth0")
			b.Run("ip", "address", "add", "fd77::99/64", "dev", "eth0")
			config := srcp.Config{Path: path}
			echoOn(t, b, config)
			client := listenOn(t, a, ":0", config)
			for range 2 {
				for _, addr := range []netip.Addr{netip.MustParseAddr("10.77.0.99"), b.IP4, netip.MustParseAddr("fd77::99"), b.IP6} {
					roundTrips(t, client, at(addr), 1, 100000)
					if path != srcp.PathUDP {
						awaitXDP(t, client, at(addr))
					}
				}
			}
			must(t, client.Close())
		})
	}
}

// With UDP_SEGMENT and UDP_GRO, the kernels count a batch of packets as one datagram.
func TestBulkTravelsInTrains(t *testing.T) {
	for _, path := range []srcp.Path{srcp.PathUDP, srcp.PathAuto} {
		t.Run(string(path), func(t *testing.T) {
			a, b := testlan.Pair(t)
			server, client := echoOn(t, b, srcp.Config{Path: path}), listenOn(t, a, ":0", srcp.Config{Path: path})
			for range 8 {
				roundTrips(t, client, at(b.IP4), 1<<20)
			}
			sent, received := client.Stats().UDP.PacketsSent, server.Stats().UDP.PacketsReceived
			out, in := udpCounter(t, a, "OutDatagrams"), udpCounter(t, b, "InDatagrams")
			if out == 0 || in == 0 || sent < 4*out || received < 4*in {
				t.Fatalf("%d packets left in %d datagrams, and %d arrived in %d", sent, out, received, in)
			}
		})
	}
}

func TestAKilledPeerOnXDP(t *testing.T) {
	a, b := testlan.Pair(t)
	peer := newChild("echo", lanWildcard, "SRCP_PATH=xdp").startWith(t, b.Start)
	client := listenOn(t, a, ":0", overXDP)
	awaitXDP(t, client, at(b.IP4))
	peer.kill()
	wantEqual(t, "a program after the crash", b.XDPAttached(), false)
	send(t, client, at(b.IP4), "lost")
	wantPeerError(t, client.Flush(patient(t)), srcp.ErrReset, at(b.IP4), 1)
}

func TestNoRoute(t *testing.T) {
	a, _ := testlan.Pair(t)
	client, to := listenOn(t, a, ":0", srcp.Config{}), at(netip.MustParseAddr("10.78.0.1"))
	send(t, client, to, "lost")
	wantPeerError(t, client.Flush(patient(t)), srcp.ErrUnreachable, to, 1)
}
