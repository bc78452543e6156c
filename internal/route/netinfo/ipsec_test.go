//go:build linux

package netinfo_test

import (
	"net/netip"
	"testing"

	"github.com/srcp/srcp/internal/test/testlan"
)

func TestIPsec(t *testing.T) {
	const (
		out    = "src 10.77.0.1 dst 10.77.0.2 "
		in     = "src 10.77.0.2 dst 10.77.0.1 "
		subnet = "src 10.77.0.0/24 dst 10.77.0.0/24 "
		esp    = " tmpl proto esp mode transport"
	)
	a, b := testlan.Pair(t)
	ns := open(t, a)
	var unset netip.Addr
	for name, c := range map[string]struct {
		policies []string
		src, dst netip.Addr
		want     bool
	}{
		"none":             {nil, a.IP4, b.IP4, false},
		"outbound":         {[]string{out + "dir out" + esp}, a.IP4, b.IP4, true},
		"inbound":          {[]string{in + "dir in" + esp}, a.IP4, b.IP4, true},
		"wrong direction":  {[]string{out + "dir in" + esp, out + "dir fwd" + esp}, a.IP4, b.IP4, false},
		"other peer":       {[]string{out + "dir out" + esp}, a.IP4, ip("10.77.0.3"), false},
		"unknown source":   {[]string{out + "dir out" + esp}, unset, b.IP4, true},
		"one UDP port":     {[]string{out + "proto udp dport 9 dir out" + esp}, a.IP4, b.IP4, true},
		"TCP only":         {[]string{out + "proto tcp dir out" + esp}, a.IP4, b.IP4, false},
		"blocked":          {[]string{out + "dir out action block"}, a.IP4, b.IP4, true},
		"IPv6 subnet":      {[]string{"src fd77::/64 dst fd77::/64 dir out" + esp}, a.IP6, b.IP6, true},
		"other family":     {[]string{"src ::/0 dst ::/0 dir out" + esp}, a.IP4, b.IP4, false},
		"exempt":           {[]string{subnet + "dir out priority 2" + esp, out + "dir out priority 1"}, a.IP4, b.IP4, false},
		"weaker exemption": {[]string{subnet + "dir out priority 2" + esp, out + "dir out priority 3"}, a.IP4, b.IP4, true},
		"one port exempt":  {[]string{subnet + "dir out priority 2" + esp, out + "proto udp dport 500 dir out priority 1"}, a.IP4, b.IP4, true},
		"perhaps exempt":   {[]string{subnet + "dir out priority 2" + esp, out + "dir out priority 1"}, unset, b.IP4, true},
	} {
		configure(a, "xfrm policy flush")
		for _, policy := range c.policies {
			configure(a, "xfrm policy add "+policy)
		}
		if got, err := ns.IPsec(c.src, c.dst); got != c.want || err != nil {
			t.Errorf("%s: %v, %v; want %v", name, got, err, c.want)
		}
	}
}
