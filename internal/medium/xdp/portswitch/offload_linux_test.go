package portswitch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/test/testlan"
)

// bridgeWithLRO makes br0, with a port on which LRO is requested. A macvlan is the one
// common virtual link that takes that setting.
func bridgeWithLRO(t *testing.T) *testlan.Host {
	a, _ := testlan.Pair(t)
	a.Run("sh", "-ec", `ip link add br0 up type bridge
		ip link add port0 link eth0 up master br0 type macvlan
		ethtool -K port0 lro on || true`) // It reports that the parent keeps LRO from working.
	return a
}

func TestOffloadsAreRestored(t *testing.T) {
	a := bridgeWithLRO(t)
	namespace, link := lookUp(t, a, "br0")
	settings := func() string { return a.Run("ethtool", "-k", "port0") }
	before := settings()
	a.Do(func() {
		s, err := Open(namespace, link, Options{Modes: []bpf.Mode{bpf.Generic}})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		if settings() == before {
			t.Fatal("attaching changed nothing, so this test shows nothing")
		}
		if err := s.RestoreOffloads(); err != nil || settings() != before {
			t.Errorf("RestoreOffloads returned %v, and left:\n%s", err, settings())
		}
		// Resuming clears the setting again, for Close to restore.
		if err := s.Suspend(); err != nil {
			t.Fatal(err)
		}
		if err := s.Resume(); err != nil {
			t.Fatal(err)
		}
	})
	if after := settings(); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

func TestHarmless(t *testing.T) {
	a := bridgeWithLRO(t)
	a.Run("sh", "-ec", "ip link add br1 type bridge; ip link add port1 master br1 type veth peer name end1")
	// Loopback has the same kind as a card.
	for name, want := range map[string]string{"eth0": "<nil>", "br1": "<nil>", "br0": "port0 may lead to a network card", "lo": "is a network card"} {
		namespace, link := lookUp(t, a, name)
		a.Do(func() {
			if got := fmt.Sprint(Harmless(namespace, link)); !strings.HasSuffix(got, want) {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		})
	}
}
