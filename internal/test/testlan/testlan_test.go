//go:build linux

package testlan_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testlan"
)

func TestEveryTopologyCarriesBothFamiliesAtOnce(t *testing.T) {
	for name, build := range map[string]func(*testing.T) (a, b *testlan.Host){
		"pair": func(t *testing.T) (a, b *testlan.Host) { return testlan.Pair(t, testlan.MTU(9000)) },
		"bridged": func(t *testing.T) (a, b *testlan.Host) {
			lan := testlan.Bridged(t, 3, testlan.MTU(9000))
			return lan.Hosts[0], lan.Hosts[2]
		},
		"routed": func(t *testing.T) (a, b *testlan.Host) {
			a, b, _ = testlan.Routed(t, testlan.MTU(9000))
			return a, b
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := build(t)
			newFlow(t, b, a, a.IP6)
			eachFamily(t, a, b, func(f flow) { f.expect(1, 8900, 1, 1) })
			link := b.Run("ip", "link", "show", "eth0")
			if !strings.Contains(link, "mtu 9000") || !strings.Contains(link, b.MAC.String()) {
				t.Errorf("want MTU 9000 and MAC %v in %s", b.MAC, link)
			}
		})
	}
}

func TestSmallMTULeavesIPv4(t *testing.T) {
	a, b, _ := testlan.Routed(t, testlan.MTU(576))
	newFlow(t, a, b, b.IP4)
	if b.IP6.IsValid() {
		t.Errorf("IP6 = %v, want none", b.IP6)
	}
}

func TestQueues(t *testing.T) {
	for want, opts := range map[uint32][]testlan.Option{1: nil, 4: {testlan.Queues(4)}} {
		a, b := testlan.Pair(t, opts...)
		for _, host := range []*testlan.Host{a, b} {
			_, current, _ := strings.Cut(host.Run("ethtool", "--show-channels", "eth0"), "Current")
			if !strings.Contains(strings.Join(strings.Fields(current), " "), fmt.Sprintf("RX: %d TX: %[1]d ", want)) {
				t.Errorf("%v should have %d queues each way: %s", host.IP4, want, current)
			}
		}
	}
}

func TestWireSplitsBatchesBeforeTheBridge(t *testing.T) {
	const segments, size = 10, 1000
	for want, opts := range map[int][]testlan.Option{0: nil, segments: {testlan.Wire()}} {
		lan := testlan.Bridged(t, 2, opts...)
		f := newFlow(t, lan.Hosts[0], lan.Hosts[1], lan.Hosts[1].IP4)
		raw, err := f.from.SyscallConn()
		must(t, err)
		must(t, raw.Control(func(fd uintptr) {
			must(t, unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT, size))
		}))
		lan.BlackHole(1500)
		f.expect(1, segments*size, want, want)
	}
}
