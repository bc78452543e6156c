//go:build linux && !srcp_portable

package srcp_test

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

func TestHostLinkBouncesInMidTransfer(t *testing.T) {
	hostEach(t, allPaths, func(t *testing.T, config srcp.Config) {
		k := hostPairTalk(t, config)
		for _, h := range []*testlan.Host{k.a, k.b} {
			x := k.transfer().advance(t)
			hostRun(h, "ip link set eth0 down")
			x.stall(t)
			hostRun(h, "ip link set eth0 up")
			x.finish(t)
			k.awaitPath(t)
		}
	})
}

// It measures the whole process, so it does not run in parallel.
func TestHostLinkBouncesUnderBlockedCalls(t *testing.T) {
	var downed []*testlan.Host
	var resume []func()
	for _, path := range allPaths {
		for side := range 2 {
			a, b := testlan.Pair(t)
			config := srcp.Config{Path: path}
			k := newHostTalk(t, a, b, b.IP4, config)
			sink := listenOn(t, b, ":7001", config)
			to := netip.AddrPortFrom(b.IP4, 7001)
			sent := fill(t, k.client, to)
			sending := blocked(t, func() error { return k.client.SendTo(filler, to) })
			buf := make([]byte, len("across"))
			receiving := blocked(t, func() error { _, _, err := k.client.RecvFrom(buf); return err })
			downed = append(downed, []*testlan.Host{a, b}[side])
			hostRun(downed[len(downed)-1], "ip link set eth0 down")
			send(t, sink, at(a.IP4), "across")
			resume = append(resume, func() {
				must(t, receiving.result(t))
				wantEqual(t, "the message", string(buf), "across")
				for range sent + 1 {
					m, err := sink.Recv(patient(t), make([]byte, len(filler)))
					must(t, err)
					wantEqual(t, "the length", len(m.Data), len(filler))
				}
				must(t, sending.result(t))
				expectNothing(t, sink)
				k.awaitPath(t)
			})
			wantEqual(t, "calls that ended with the link down", len(sending)+len(receiving), 0)
		}
	}
	hostWantRest(t)
	for _, h := range downed {
		hostRun(h, "ip link set eth0 up")
	}
	for _, f := range resume {
		f()
	}
}

// hostWantRest fails if the process keeps a core busy.
func hostWantRest(t testing.TB) {
	t.Helper()
	used := func() time.Duration {
		var usage syscall.Rusage
		must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	const span = 500 * time.Millisecond
	eventually(t, "the process uses under a quarter of a core", func() bool {
		before := used()
		time.Sleep(span)
		spent := used() - before
		t.Logf("%v of processor time in %v", spent, span)
		return spent < span/4
	})
}

func TestHostLossIsNamed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		ipv6           bool
		command, cause string
	}{
		"link deleted":         {false, "ip link delete eth0", "eth0 has been removed"},
		"link down":            {false, "ip link set eth0 down", "eth0 is down"},
		"address removed":      {false, "ip address delete 10.77.0.1/24 dev eth0", "no longer has the address 10.77.0.1"},
		"IPv6 address removed": {true, "ip address delete fd77::1/64 dev eth0", "no longer has the address fd77::1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var checks []func()
			for _, path := range allPaths {
				a, b := testlan.Pair(t)
				addr := b.IP4
				if c.ipv6 {
					addr = b.IP6
				}
				config := srcp.Config{Path: path, PeerTimeout: impatient.PeerTimeout}
				k := newHostTalk(t, a, b, addr, config)
				if c.ipv6 {
					// A second address keeps the route.
					hostRun(a, "ip address add fd77::11/64 dev eth0 nodad")
				}
				// AF_XDP can carry an echo or two before it hears of a lost address.
				receiving := blocked(t, func() (err error) {
					for buf := make([]byte, len(filler)); err == nil; {
						_, _, err = k.client.RecvFrom(buf)
					}
					return err
				})
				hostRun(a, c.command)
				ctx := patient(t)
				sending := begin(func() error { return overfill(ctx, k.client, k.to) })
				checks = append(checks, func() {
					err := sending.result(t)
					wantError(t, err, srcp.ErrPeerTimeout)
					wantText(t, err.Error(), c.cause)
					must(t, begin(k.client.Close).result(t))
					wantError(t, receiving.result(t), net.ErrClosed)
					wantEqual(t, "a program after Close", a.XDPAttached(), false)
				})
			}
			for _, check := range checks {
				check()
			}
		})
	}
}

// It counts the process's mappings, so it does not run in parallel.
func TestHostLinkIsRecreated(t *testing.T) {
	rings := func() int {
		maps, err := os.ReadFile("/proc/self/maps")
		must(t, err)
		return strings.Count(string(maps), "socket:[")
	}
	for _, path := range allPaths {
		t.Run(string(path), func(t *testing.T) {
			lan := testlan.Bridged(t, 2)
			a, b := lan.Hosts[0], lan.Hosts[1]
			k := newHostTalk(t, a, b, b.IP4, srcp.Config{Path: path})
			before := rings()
			wantEqual(t, "mapped rings", before > 0, path != srcp.PathUDP)
			var namespace *os.File
			var err error
			lan.Switch.Do(func() { namespace, err = os.Open("/proc/thread-self/ns/net") })
			must(t, err)
			defer namespace.Close()
			// The second link has the index of the first.
			for range 2 {
				x := k.transfer().advance(t)
				hostRun(a, "ip link delete eth0")
				x.stall(t)
				hostRun(a, fmt.Sprintf("ip link add eth0 index 77 type veth peer p1 netns /proc/%d/fd/%d", os.Getpid(), namespace.Fd()))
				hostRun(lan.Switch, "ip link set p1 master br0 up")
				hostRun(a, "ip address add 10.77.0.1/24 dev eth0")
				hostRun(a, "ip link set eth0 up")
				x.finish(t)
				k.awaitPath(t)
			}
			eventually(t, "the old links' rings are unmapped", func() bool { return rings() <= before })
		})
	}
}

func TestHostMTUIsLowered(t *testing.T) {
	hostEach(t, allPaths, func(t *testing.T, config srcp.Config) {
		k := hostPairTalk(t, config)
		size := func() int { return k.client.Stats().Peers[0].PacketSize }
		x := k.transfer()
		eventually(t, "packets fill the MTU", func() bool { return size() == 1500-28 })
		hostRun(k.a, "ip link set eth0 mtu 1100")
		x.advance(t)
		eventually(t, "packets fit the new MTU", func() bool { return size() > 1000 && size() <= 1100-28 })
		x.finish(t)
		k.awaitPath(t)
	})
}

func TestHostAddressComesBack(t *testing.T) {
	hostEach(t, allPaths, func(t *testing.T, config srcp.Config) {
		k := hostPairTalk(t, config)
		x := k.transfer().advance(t)
		hostRun(k.a, "ip address delete 10.77.0.1/24 dev eth0")
		x.stall(t)
		hostRun(k.a, "ip address add 10.77.0.1/24 dev eth0")
		x.finish(t)
		k.awaitPath(t)
	})
}

func TestHostMACChanges(t *testing.T) {
	hostEach(t, allPaths, func(t *testing.T, config srcp.Config) {
		// Unannounced, a change shows when its host next sends, at worst a keepalive.
		config.KeepAlive = 200 * time.Millisecond
		lan := testlan.Bridged(t, 2)
		a, b := lan.Hosts[0], lan.Hosts[1]
		k := newHostTalk(t, a, b, b.IP4, config)
		for i, c := range []struct {
			host     *testlan.Host
			announce int
		}{{b, 0}, {b, 1}, {a, 0}} {
			x := k.transfer().advance(t)
			old := strings.Fields(hostRun(c.host, "ip -brief link show eth0"))[2]
			c.host.Run("sh", "-c", fmt.Sprintf("echo %d >/proc/sys/net/ipv4/conf/eth0/arp_notify", c.announce))
			hostRun(c.host, fmt.Sprint("ip link set eth0 address 02:00:00:00:77:0", i))
			// Unlike a NIC, veth would show XDP the frames for the old address.
			lan.Fault("ether daddr " + old + " drop")
			lan.Fault("ether saddr " + old + " drop")
			x.finish(t)
			k.awaitPath(t)
		}
	})
}
