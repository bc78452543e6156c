//go:build linux && !srcp_portable

package srcp_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// settlesAt runs rounds until both sides' packets fill an MTU.
func (k *faultTalk) settlesAt(mtu int) {
	k.t.Helper()
	const precision = 8 // The search stops this close.
	fits := func(e *faultEnd) bool {
		spare := k.payload(mtu) - e.peer(k.t).PacketSize
		return spare >= 0 && spare <= precision
	}
	k.until(fmt.Sprintf("packets fill an MTU of %d", mtu), func() bool { return fits(k.a) && fits(k.b) })
}

func faultSetMTU(h *testlan.Host, link string, mtu int) {
	h.Run("ip", "link", "set", link, "mtu", strconv.Itoa(mtu))
}

func TestLargePacketsVanish(t *testing.T) {
	t.Parallel()
	// One limit is above the size that a session assumes, and one below. They take turns,
	// since a search lasts hundreds of round trips, which a crowded processor stretches.
	for _, mtu := range []int{1400, 700} {
		for _, when := range []string{"from the start", "in mid-transfer"} {
			t.Run(fmt.Sprint(mtu, " ", when), func(t *testing.T) {
				faultEach(t, faultAll, func(t *testing.T, c faultCase) {
					lan := c.lan(t, 2)
					k := c.talk(t, lan.Hosts, srcp.Config{})
					if when == "from the start" {
						lan.BlackHole(mtu)
					} else {
						k.settlesAt(faultEthernet)
						k.during(func() { lan.BlackHole(mtu) })
					}
					k.settlesAt(mtu)
					k.onItsPath()
					k.finish()
					wantPositive(t, "frames dropped", lan.Affected())
				})
			})
		}
	}
}

// With offloads on, the bridge sees a batch as one frame: a path that carries
// every packet alone, and none in a batch.
func TestBatchesVanish(t *testing.T) {
	t.Parallel()
	faultEach(t, faultOnEveryPath(faultCase{batches: true}), func(t *testing.T, c faultCase) {
		lan := c.lan(t, 2)
		k := c.talk(t, lan.Hosts, srcp.Config{})
		k.settlesAt(faultEthernet)
		k.during(func() { lan.BlackHole(faultEthernet) })
		k.settlesAt(faultEthernet)
		k.onItsPath()
		if c.path != srcp.PathXDP {
			wantPositive(t, "batches dropped", lan.Affected())
		}
		k.finish()
	})
}

func TestJumboFrames(t *testing.T) {
	t.Parallel()
	faultEach(t, []int{3000, 9000}, func(t *testing.T, mtu int) {
		faultEach(t, faultAll, func(t *testing.T, c faultCase) {
			a, b := testlan.Pair(t, c.links(mtu)...)
			k := c.talk(t, []*testlan.Host{a, b}, srcp.Config{})
			// An AF_XDP frame is a page, less the kernel's headroom and Ethernet's header.
			const mostByXDP = 4096 - 256 - 14
			if c.path == srcp.PathXDP {
				k.settlesAt(min(mtu, mostByXDP))
			} else {
				k.settlesAt(mtu)
			}
			k.onItsPath()
			k.finish()
		})
	})
}

func TestUnequalMTUs(t *testing.T) {
	t.Parallel()
	faultEach(t, faultAll, func(t *testing.T, c faultCase) {
		lan := testlan.Bridged(t, 2, c.links(9000)...)
		faultSetMTU(lan.Hosts[1], "eth0", faultEthernet)
		faultSetMTU(lan.Switch, "p2", faultEthernet)
		k := c.talk(t, lan.Hosts, srcp.Config{})
		k.onItsPath()
		// A bridge and a veth each let a frame be a VLAN tag longer than the MTU.
		const tag = 4
		k.until("the larger side finds the smaller one's MTU", func() bool {
			size := k.a.peer(t).PacketSize
			return size >= c.payload(faultEthernet)-2*tag && size <= c.payload(faultEthernet)+tag
		})
		k.onItsPath()
		wantEqual(t, "the smaller side's packet size", k.b.peer(t).PacketSize, c.payload(faultEthernet))
		k.finish()
	})
}

func TestASmallerMTUBehindARouter(t *testing.T) {
	t.Parallel()
	const narrow = 1300
	faultEach(t, []string{"from the start", "in mid-transfer"}, func(t *testing.T, when string) {
		faultEach(t, faultAll, func(t *testing.T, c faultCase) {
			a, b, router := testlan.Routed(t, c.links(faultEthernet)...)
			shrink := func() {
				faultSetMTU(router, "eth1", narrow)
				faultSetMTU(b, "eth0", narrow)
			}
			if when == "from the start" {
				shrink()
			}
			k := c.talk(t, []*testlan.Host{a, b}, srcp.Config{})
			if when == "in mid-transfer" {
				k.settlesAt(faultEthernet)
				k.during(shrink)
			}
			k.settlesAt(narrow)
			k.onItsPath()
			k.finish()
		})
	})
}
