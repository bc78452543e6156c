//go:build linux && !srcp_portable

package srcp_test

import (
	"fmt"
	"testing"

	"github.com/srcp/srcp/srcp"
)

// faultDirect matches packets without the via-kernel bit, which starts the second byte after UDP's header.
const faultDirect = "@th,72,1 0"

func TestAFastPathThatCarriesNothing(t *testing.T) {
	t.Parallel()
	for name, senders := range map[string][]int{"outward": {0}, "homeward": {1}, "both ways": {0, 1}} {
		t.Run(name, func(t *testing.T) {
			faultEach(t, faultBoth, func(t *testing.T, c faultCase) {
				lan := c.lan(t, 2)
				k := c.talk(t, lan.Hosts, srcp.Config{})
				block := func() {
					for _, i := range senders {
						lan.Fault(fmt.Sprintf("ether saddr %s %s counter drop", lan.Hosts[i].MAC, faultDirect))
					}
				}
				leavesAndReturns := func() {
					for _, i := range senders {
						k.until("the fast path is given up", func() bool { return k.ends()[i].peer(t).Path == srcp.PathUDP })
						if c.path != srcp.PathUDP {
							k.until("Stats says why", func() bool {
								return k.ends()[i].peer(t).Reason == "the fast path is attached, but probes over it go unanswered"
							})
						}
					}
					k.round()
					wantPositive(t, "frames dropped", lan.Affected())
					lan.Heal()
					k.onItsPath()
				}
				block()
				leavesAndReturns()
				k.during(block)
				leavesAndReturns()
				k.settlesAt(faultEthernet)
				k.finish()
			})
		})
	}
}
