//go:build linux

package testlan

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	hostLink    = "eth0"
	ethernetMTU = 1500
	minIPv6MTU  = 1280 // RFC 8200, section 5

	// readyTimeout is generous: some kernels batch link events for a second.
	readyTimeout = 10 * time.Second
)

type linkConfig struct {
	queues int // zero leaves the kernel's default, one active queue
	mtu    int
	wire   bool
}

func newLinkConfig(opts []Option) linkConfig {
	config := linkConfig{mtu: ethernetMTU}
	for _, opt := range opts {
		opt(&config)
	}
	return config
}

// connect joins a's eth0 to a link of b by a veth pair, and returns once it carries frames.
func connect(config linkConfig, a, b *Host, bName string) {
	a.t.Helper()
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU = hostLink, config.mtu
	attrs.NumRxQueues, attrs.NumTxQueues = config.queues, config.queues
	veth := netlink.NewVeth(attrs)
	veth.PeerName, veth.PeerNamespace = bName, netlink.NsFd(b.namespace)
	a.must("add a veth pair", func() error { return netlink.LinkAdd(veth) })
	if config.wire {
		a.disableSegmentation(hostLink)
		b.disableSegmentation(bName)
	}
	a.configure(hostLink, "bring up", netlink.LinkSetUp)
	b.configure(bName, "bring up", netlink.LinkSetUp)
	a.await(hostLink, "a carrier", isRunning)
	b.await(bName, "a carrier", isRunning)
}

func (h *Host) disableSegmentation(name string) {
	h.t.Helper()
	args := []string{"--features", name}
	for line := range strings.Lines(h.Run("ethtool", "--show-features", name)) {
		feature, state, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if state == "on" && (strings.HasSuffix(feature, "-segmentation") || feature == "tx-gso-list") {
			args = append(args, feature, "off")
		}
	}
	h.Run("ethtool", args...)
}

// join gives eth0 its addresses and fills in the host's fields.
func (h *Host) join(config linkConfig, subnet, number byte) {
	h.t.Helper()
	h.IP4, h.IP6 = h.addAddresses(config, hostLink, subnet, number)
	h.configure(hostLink, "describe", func(link netlink.Link) error {
		h.MAC, h.Index = link.Attrs().HardwareAddr, link.Attrs().Index
		return nil
	})
}

func (h *Host) addAddresses(config linkConfig, name string, subnet, number byte) (ip4, ip6 netip.Addr) {
	h.t.Helper()
	ip4 = netip.AddrFrom4([4]byte{10, 77, subnet, number})
	h.addAddress(name, ip4, 24)
	if config.mtu < minIPv6MTU {
		return ip4, netip.Addr{}
	}
	ip6 = netip.AddrFrom16([16]byte{0: 0xfd, 1: 0x77, 7: subnet, 15: number})
	h.addAddress(name, ip6, 64)
	h.await(name, "IPv6", hasIPv6)
	return ip4, ip6
}

func (h *Host) addAddress(name string, addr netip.Addr, prefixBits int) {
	h.t.Helper()
	network := &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(prefixBits, addr.BitLen())}
	h.configure(name, "add "+addr.String()+" to", func(link netlink.Link) error {
		return netlink.AddrAdd(link, &netlink.Addr{IPNet: network})
	})
}

func (h *Host) addDefaultRoutes(gateways ...netip.Addr) {
	h.t.Helper()
	for _, gateway := range gateways {
		if gateway.IsValid() {
			h.must("add a route via "+gateway.String(), func() error {
				return netlink.RouteAdd(&netlink.Route{LinkIndex: h.Index, Gw: gateway.AsSlice()})
			})
		}
	}
}

// configure runs f inside the host on the named link.
func (h *Host) configure(name, action string, f func(netlink.Link) error) {
	h.t.Helper()
	h.must(action+" "+name, func() error {
		link, err := netlink.LinkByName(name)
		if err != nil {
			return err
		}
		return f(link)
	})
}

// await polls the named link until the kernel's deferred work has made it ready.
func (h *Host) await(name, what string, ready func(netlink.Link) (bool, error)) {
	h.t.Helper()
	h.must(fmt.Sprintf("wait for %s on %s", what, name), func() error {
		for start := time.Now(); time.Since(start) < readyTimeout; time.Sleep(time.Millisecond) {
			link, err := netlink.LinkByName(name)
			if err != nil {
				return err
			}
			ok, err := ready(link)
			if errors.Is(err, netlink.ErrDumpInterrupted) {
				continue
			}
			if ok || err != nil {
				return err
			}
		}
		return fmt.Errorf("not ready after %v", readyTimeout)
	})
}

func isRunning(link netlink.Link) (bool, error) {
	return link.Attrs().OperState == netlink.OperUp, nil
}

// hasIPv6 reports whether the link has its link-local address and can receive
// on every address. The local route is the last thing an address gets.
func hasIPv6(link netlink.Link) (bool, error) {
	addrs, err := netlink.AddrList(link, netlink.FAMILY_V6)
	if err != nil {
		return false, err
	}
	filter := &netlink.Route{LinkIndex: link.Attrs().Index, Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL}
	local, err := netlink.RouteListFiltered(netlink.FAMILY_V6, filter,
		netlink.RT_FILTER_OIF|netlink.RT_FILTER_TABLE|netlink.RT_FILTER_TYPE)
	isLinkLocal := func(addr netlink.Addr) bool { return addr.IP.IsLinkLocalUnicast() }
	return slices.ContainsFunc(addrs, isLinkLocal) && len(local) == len(addrs), err
}
