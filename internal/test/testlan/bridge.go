//go:build linux

package testlan

import (
	"fmt"

	"github.com/vishvananda/netlink"
)

const (
	bridgeName = "br0"
	maxHosts   = 254 // a /24
)

// A LAN is a set of hosts on one bridge. Faults act on the bridge, because
// AF_XDP frames never meet a host's own netfilter or queueing discipline.
type LAN struct {
	// Hosts[i] has 10.77.0.(i+1)/24 and fd77::(i+1)/64.
	Hosts []*Host
	// Switch holds the bridge, br0, whose port p(i+1) leads to Hosts[i].
	// It has no addresses, so its fields are zero.
	Switch *Host
}

// Bridged returns n hosts, each joined to a bridge by a veth pair.
func Bridged(t TB, n int, opts ...Option) *LAN {
	t.Helper()
	if n < 1 || n > maxHosts {
		t.Fatalf("testlan: a LAN holds 1 to %d hosts, not %d", maxHosts, n)
	}
	config := newLinkConfig(opts)
	lan := &LAN{Switch: newHost(t)}
	lan.Switch.sysctl("ipv6/conf/default/disable_ipv6", "1")

	// Without snooping, neighbour discovery need not wait for multicast reports.
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs(), MulticastSnooping: new(false)}
	bridge.Name = bridgeName
	lan.Switch.must("add a bridge", func() error { return netlink.LinkAdd(bridge) })
	lan.Switch.configure(bridgeName, "bring up", netlink.LinkSetUp)

	for i := range n {
		host := newHost(t)
		connect(config, host, lan.Switch, portName(i))
		lan.Switch.configure(portName(i), "bridge", func(port netlink.Link) error {
			return netlink.LinkSetMaster(port, bridge)
		})
		host.join(config, 0, byte(i+1))
		lan.Hosts = append(lan.Hosts, host)
	}
	return lan
}

func portName(hostIndex int) string { return fmt.Sprintf("p%d", hostIndex+1) }
