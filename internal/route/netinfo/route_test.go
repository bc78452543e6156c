//go:build linux

package netinfo_test

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/route/netinfo"
	"github.com/srcp/srcp/internal/test/testlan"
)

// configure runs ip(8) commands on a host.
func configure(host *testlan.Host, commands ...string) {
	for _, command := range commands {
		host.Run("ip", strings.Fields(command)...)
	}
}

func TestRoute(t *testing.T) {
	a, b, router := testlan.Routed(t)
	configure(a,
		"route add 10.1.0.0/16 via 10.77.0.254 mtu 1300",
		"route add fd01::/64 via fd77::fe mtu 1400",
		"route add 10.2.0.0/16 via 10.77.0.254 mtu 9000",
		"route add 10.3.0.0/16 via inet6 fd77::fe",
		"address add 10.77.0.9/24 dev eth0",
		"rule add from 10.77.0.9 table 9",
		"route add default via 10.77.0.99 table 9")
	ns := open(t, a)
	eth0, lo := linkByName(t, ns, "eth0"), linkByName(t, ns, "lo")
	via := func(source, nextHop netip.Addr, mtu int) netinfo.Route {
		return netinfo.Route{Link: eth0, Source: source, NextHop: nextHop, MTU: mtu}
	}
	var unset netip.Addr
	for name, c := range map[string]struct {
		src, dst netip.Addr
		want     netinfo.Route
	}{
		"IPv4 on link":       {unset, ip("10.77.0.5"), via(a.IP4, ip("10.77.0.5"), 1500)},
		"IPv6 on link":       {unset, ip("fd77::5"), via(a.IP6, ip("fd77::5"), 1500)},
		"IPv4 gateway":       {unset, b.IP4, via(a.IP4, router.IP4, 1500)},
		"IPv6 gateway":       {unset, b.IP6, via(a.IP6, router.IP6, 1500)},
		"IPv6 given source":  {a.IP6, b.IP6, via(a.IP6, router.IP6, 1500)},
		"wildcard, mapped":   {ip("::"), netip.AddrFrom16(b.IP4.As16()), via(a.IP4, router.IP4, 1500)},
		"IPv4 route MTU":     {unset, ip("10.1.0.1"), via(a.IP4, router.IP4, 1300)},
		"IPv6 route MTU":     {unset, ip("fd01::1"), via(a.IP6, router.IP6, 1400)},
		"MTU above link's":   {unset, ip("10.2.0.1"), via(a.IP4, router.IP4, 1500)},
		"IPv4 via IPv6":      {unset, ip("10.3.0.1"), via(a.IP4, router.IP6, 1500)},
		"rule on the source": {ip("10.77.0.9"), b.IP4, via(ip("10.77.0.9"), ip("10.77.0.99"), 1500)},
		"IPv4 local":         {unset, a.IP4, netinfo.Route{Link: lo, Source: a.IP4, NextHop: a.IP4, MTU: lo.MTU, Local: true}},
		"IPv6 local":         {unset, a.IP6, netinfo.Route{Link: lo, Source: a.IP6, NextHop: a.IP6, MTU: lo.MTU, Local: true}},
	} {
		if got, err := ns.Route(c.src, c.dst); got != c.want {
			t.Errorf("%s: %v\n got %+v\nwant %+v", name, err, got, c.want)
		}
	}
}

func TestZonesChooseTheLink(t *testing.T) {
	_, _, router := testlan.Routed(t)
	configure(router, "address add fe80::1/64 dev eth0 nodad", "address add fe80::1/64 dev eth1 nodad")
	ns := open(t, router)
	own, peer := ip("fe80::1"), ip("fe80::2")
	for _, name := range []string{"eth0", "eth1"} {
		want := linkByName(t, ns, name)
		for _, zone := range []string{name, strconv.Itoa(want.Index)} {
			for src, dst := range map[netip.Addr]netip.Addr{{}: peer.WithZone(zone), own.WithZone(zone): peer} {
				got, err := ns.Route(src, dst)
				if got.Link != want || got.NextHop != peer || !got.Source.IsLinkLocalUnicast() {
					t.Errorf("from %v to %v: %+v, %v", src, dst, got, err)
				}
			}
			if got, err := ns.LinkHolding(own.WithZone(zone)); got != want {
				t.Errorf("holding %v: %+v, %v", own.WithZone(zone), got, err)
			}
		}
	}
}

func TestRouteErrors(t *testing.T) {
	a, b := testlan.Pair(t)
	ns := open(t, a)
	for dst, want := range map[string]error{
		"10.9.9.9":     unix.ENETUNREACH,
		"fd09::9":      unix.ENETUNREACH,
		"fe80::2%eth9": netinfo.ErrNoLink,
		"fe80::2%999":  netinfo.ErrNoLink,
	} {
		if _, err := ns.Route(netip.Addr{}, ip(dst)); !errors.Is(err, want) {
			t.Errorf("to %s: %v, want %v", dst, err, want)
		}
	}
	for _, dst := range []netip.Addr{{}, b.IP6} {
		if got, err := ns.Route(a.IP4, dst); err == nil {
			t.Errorf("from %v to %v: %+v, want an error", a.IP4, dst, got)
		}
	}
}
