//go:build linux

package netinfo_test

import (
	"errors"
	"net/netip"
	"os"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/srcp/srcp/internal/route/netinfo"
	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ip = netip.MustParseAddr

// open returns a host's namespace, which tests then use from outside it.
func open(t *testing.T, host *testlan.Host) (ns *netinfo.Namespace) {
	t.Helper()
	var err error
	host.Do(func() { ns, err = netinfo.Open() })
	must(t, err)
	t.Cleanup(func() { must(t, ns.Close()) })
	return ns
}

var must = testkit.Must

func currentID(t *testing.T) netinfo.ID {
	t.Helper()
	id, err := netinfo.CurrentID()
	must(t, err)
	return id
}

func TestDoEntersAndLeaves(t *testing.T) {
	a, b := testlan.Pair(t)
	ns := open(t, a)
	a.Do(func() {
		if currentID(t) != ns.ID() {
			t.Error("Open and CurrentID disagree")
		}
	})
	b.Do(func() {
		home := currentID(t)
		var inside netinfo.ID
		failure := errors.New("from f")
		err := ns.Do(func() error {
			inside = currentID(t)
			return failure
		})
		if !errors.Is(err, failure) || inside != ns.ID() || inside == home || currentID(t) != home {
			t.Errorf("Do returned %v, and went from %v to %v to %v; want a visit to %v", err, home, inside, currentID(t), ns.ID())
		}
	})
}

// calls returns one valid use of each method.
func calls(ns *netinfo.Namespace, host, peer *testlan.Host) map[string]func() error {
	return map[string]func() error{
		"Do":          func() error { return ns.Do(func() error { return nil }) },
		"Watch":       func() error { return ns.Watch(func() {}) },
		"LinkByName":  func() error { _, err := ns.LinkByName("eth0"); return err },
		"LinkByIndex": func() error { _, err := ns.LinkByIndex(host.Index); return err },
		"LinkHolding": func() error { _, err := ns.LinkHolding(host.IP6); return err },
		"Route":       func() error { _, err := ns.Route(host.IP4, peer.IP4); return err },
		"Neighbour":   func() error { _, _, err := ns.Neighbour(host.Index, peer.IP4); return err },
		"IPsec":       func() error { _, err := ns.IPsec(host.IP4, peer.IP4); return err },
	}
}

func TestWithoutPrivilege(t *testing.T) {
	a, b := testlan.Pair(t)
	other := open(t, b)
	a.Do(func() {
		testlan.WithOnly(t, 0, func() {
			ns, err := netinfo.Open()
			must(t, err)
			defer ns.Close()
			want := map[string]error{"IPsec": os.ErrPermission}
			for name, call := range calls(ns, a, b) {
				if err := call(); !errors.Is(err, want[name]) {
					t.Errorf("%s returned %v, want %v", name, err, want[name])
				}
			}
			if err := other.Do(func() error { return nil }); !errors.Is(err, os.ErrPermission) {
				t.Errorf("entering another namespace returned %v", err)
			}
		})
	})
}

func TestCloseDuringConcurrentUseLeavesNothing(t *testing.T) {
	a, b := testlan.Pair(t)
	descriptors := func() int { return testkit.CountDescriptors(t, "") }
	before := descriptors()
	ns := open(t, a)

	const callsBeforeClose = 20
	var busy, done sync.WaitGroup
	for name, call := range calls(ns, a, b) {
		busy.Add(1)
		done.Go(func() {
			var err error
			for i := 0; i < callsBeforeClose && err == nil; i++ {
				err = call()
			}
			busy.Done()
			for i := 0; i < callsBeforeClose && err == nil; i++ {
				err = call()
			}
			if err != nil && !errors.Is(err, os.ErrClosed) {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
	busy.Wait()
	must(t, ns.Close())
	done.Wait()

	for name, call := range calls(ns, a, b) {
		if err := call(); !errors.Is(err, os.ErrClosed) {
			t.Errorf("%s after Close returned %v", name, err)
		}
	}
	goleak.VerifyNone(t)
	if after := descriptors(); after != before {
		t.Errorf("%d descriptors are open, from %d", after, before)
	}
}
