//go:build linux

package netinfo_test

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"

	"github.com/srcp/srcp/internal/route/netinfo"
	"github.com/srcp/srcp/internal/test/testlan"
)

func TestNeighbourIsKnownOnceResolved(t *testing.T) {
	a, b := testlan.Pair(t)
	ns := open(t, a)
	for _, addr := range []netip.Addr{b.IP4, b.IP6} {
		if mac, ok, err := ns.Neighbour(a.Index, addr); ok || err != nil {
			t.Errorf("%v before any traffic: %x, %v, %v", addr, mac, ok, err)
		}
		a.Run("ping", "-c1", "-W5", addr.String())
		if mac, ok, err := ns.Neighbour(a.Index, addr); !ok || mac != [6]byte(b.MAC) {
			t.Errorf("%v: %x, %v, %v; want %v", addr, mac, ok, err, b.MAC)
		}
	}
}

func TestNeighbourStates(t *testing.T) {
	a, b := testlan.Pair(t)
	ns := open(t, a)
	for state, usable := range map[string]bool{
		"permanent": true, "reachable": true, "stale": true, "delay": true, "probe": true,
		"failed": false, "incomplete": false, "noarp": false,
	} {
		configure(a, fmt.Sprintf("neighbour replace %v lladdr %v dev eth0 nud %s", b.IP4, b.MAC, state))
		if _, ok, err := ns.Neighbour(a.Index, b.IP4); ok != usable || err != nil {
			t.Errorf("%s: usable = %v, %v", state, ok, err)
		}
	}
}

func TestNeighbourErrors(t *testing.T) {
	a, b := testlan.Pair(t)
	ns := open(t, a)
	if _, _, err := ns.Neighbour(999, b.IP4); !errors.Is(err, netinfo.ErrNoLink) {
		t.Errorf("on a missing link: %v", err)
	}
	if _, _, err := ns.Neighbour(a.Index, netip.Addr{}); err == nil {
		t.Error("no error for the zero Addr")
	}
}
