//go:build linux

package netinfo_test

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/srcp/srcp/internal/route/netinfo"
	"github.com/srcp/srcp/internal/test/testlan"
)

func linkByName(t *testing.T, ns *netinfo.Namespace, name string) netinfo.Link {
	t.Helper()
	found, err := ns.LinkByName(name)
	must(t, err)
	return found
}

func TestLinkLookups(t *testing.T) {
	a, _ := testlan.Pair(t, testlan.MTU(4000))
	ns := open(t, a)
	eth0 := netinfo.Link{Index: a.Index, Name: "eth0", Kind: "veth", MAC: [6]byte(a.MAC), MTU: 4000, Ethernet: true, Up: true}
	lo := netinfo.Link{Index: 1, Name: "lo", Kind: "device", MTU: 65536, Up: true}
	for want, addrs := range map[netinfo.Link][]netip.Addr{
		eth0: {a.IP4, a.IP6, netip.AddrFrom16(a.IP4.As16())},
		lo:   {ip("127.0.0.1"), ip("::1")},
	} {
		if got := linkByName(t, ns, want.Name); got != want {
			t.Errorf("by name: %+v, want %+v", got, want)
		}
		if got, err := ns.LinkByIndex(want.Index); got != want {
			t.Errorf("by index: %+v, %v; want %+v", got, err, want)
		}
		for _, addr := range addrs {
			if got, err := ns.LinkHolding(addr); got != want {
				t.Errorf("holding %v: %+v, %v; want %+v", addr, got, err, want)
			}
		}
	}
}

func TestMissingLinks(t *testing.T) {
	a, b := testlan.Pair(t)
	ns := open(t, a)
	for _, name := range []string{"", "eth9", "a name far longer than any interface has"} {
		if _, err := ns.LinkByName(name); !errors.Is(err, netinfo.ErrNoLink) {
			t.Errorf("name %q: %v", name, err)
		}
	}
	for _, index := range []int{-1, 0, 999} {
		if _, err := ns.LinkByIndex(index); !errors.Is(err, netinfo.ErrNoLink) {
			t.Errorf("index %d: %v", index, err)
		}
	}
	for _, addr := range []netip.Addr{{}, b.IP4, b.IP6, ip("0.0.0.0"), ip("fe80::1%eth9")} {
		if _, err := ns.LinkHolding(addr); !errors.Is(err, netinfo.ErrNoLink) {
			t.Errorf("address %v: %v", addr, err)
		}
	}
}

func TestUpNeedsBothEnds(t *testing.T) {
	a, b := testlan.Pair(t)
	b.Run("ip", "link", "set", "eth0", "down")
	for _, host := range []*testlan.Host{a, b} {
		if linkByName(t, open(t, host), "eth0").Up {
			t.Errorf("the link of %v is up", host.IP4)
		}
	}
}

func TestHasXDP(t *testing.T) {
	a, _ := testlan.Pair(t)
	const xdpPass = 2
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type:         ebpf.XDP,
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, xdpPass), asm.Return()},
	})
	must(t, err)
	defer program.Close()
	var attachment link.Link
	a.Do(func() { attachment, err = link.AttachXDP(link.XDPOptions{Program: program, Interface: a.Index}) })
	must(t, err)
	defer attachment.Close()
	if !linkByName(t, open(t, a), "eth0").HasXDP {
		t.Error("the program is not reported")
	}
}
