//go:build linux

package netinfo_test

import (
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/srcp/srcp/internal/route/netinfo"
	"github.com/srcp/srcp/internal/test/testlan"
)

const (
	patience = 5 * time.Second
	quiet    = 50 * time.Millisecond
)

// A signal holds one pending notification.
type signal chan struct{}

func watch(t *testing.T, ns *netinfo.Namespace) signal {
	t.Helper()
	s := make(signal, 1)
	must(t, ns.Watch(s.raise))
	return s
}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) raisedWithin(timeout time.Duration) bool {
	select {
	case <-s:
		return true
	case <-time.After(timeout):
		return false
	}
}

// settle waits for notifications to stop.
func (s signal) settle(t *testing.T) {
	t.Helper()
	for start := time.Now(); s.raisedWithin(quiet); {
		if time.Since(start) > patience {
			t.Fatal("notified without end, though nothing changes")
		}
	}
}

func TestWatchSeesEachKindOfChange(t *testing.T) {
	a, b := testlan.Pair(t)
	changed := watch(t, open(t, a))
	for _, command := range []string{
		"link set eth0 mtu 1400",
		"address add 10.5.0.1/32 dev eth0",
		"address add fd05::1/128 dev eth0",
		"route add 10.6.0.0/16 dev eth0",
		"route add fd06::/64 dev eth0",
		"rule add from 10.5.0.1 table 5",
		"-6 rule add from fd05::1 table 5",
		"nexthop add id 1 dev eth0",
		"neighbour add 10.77.0.7 lladdr 02:00:00:00:00:07 dev eth0",
	} {
		changed.settle(t)
		configure(b, command)
		if changed.raisedWithin(quiet) {
			t.Errorf("notified of %q on another host", command)
		}
		configure(a, command)
		if !changed.raisedWithin(patience) {
			t.Errorf("not notified of %q", command)
		}
	}
}

func TestWatchSeesAPeerChangeItsMAC(t *testing.T) {
	a, b := testlan.Pair(t)
	ns := open(t, a)
	a.Run("ping", "-c1", "-W5", b.IP4.String())
	learnt := make(signal, 1)
	must(t, ns.Watch(func() {
		if mac, _, _ := ns.Neighbour(a.Index, b.IP4); mac == [6]byte{2, 0, 0, 0, 0, 0x42} {
			learnt.raise()
		}
	}))
	configure(b, "link set eth0 address 02:00:00:00:00:42")
	b.Run("ping", "-c1", "-W5", a.IP4.String())
	if !learnt.raisedWithin(patience) {
		t.Error("no callback saw the new address")
	}
}

// stall starts a Watch and returns once its callback is blocked, until release.
func stall(t *testing.T, host *testlan.Host, ns *netinfo.Namespace) (changed signal, release func()) {
	t.Helper()
	changed, gate := make(signal, 1), make(chan struct{})
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	must(t, ns.Watch(func() {
		changed.raise()
		<-gate
	}))
	configure(host, "link set eth0 mtu 1400")
	if !changed.raisedWithin(patience) {
		t.Fatal("the callback was not called")
	}
	return changed, release
}

// netlinkOverran reports whether any of the host's netlink sockets has lost messages.
func netlinkOverran(host *testlan.Host) bool {
	const dropsColumn = 8
	_, sockets, _ := strings.Cut(host.Run("cat", "/proc/net/netlink"), "\n")
	for line := range strings.Lines(sockets) {
		if strings.Fields(line)[dropsColumn] != "0" {
			return true
		}
	}
	return false
}

func TestWatchSurvivesAnOverrun(t *testing.T) {
	a, _ := testlan.Pair(t)
	changed, release := stall(t, a, open(t, a))
	for batch := 0; !netlinkOverran(a); batch++ {
		if batch > 255 {
			t.Fatal("65,536 events did not overrun the socket")
		}
		a.Do(func() {
			for i := range 256 {
				dst := netlink.NewIPNet(net.IPv4(10, 9, byte(batch), byte(i)))
				must(t, netlink.RouteAdd(&netlink.Route{LinkIndex: a.Index, Dst: dst}))
			}
		})
	}
	release()
	if !changed.raisedWithin(patience) {
		t.Fatal("not notified after the overrun")
	}
	changed.settle(t)
	configure(a, "link set eth0 mtu 1300")
	if !changed.raisedWithin(patience) {
		t.Error("not notified of a later change")
	}
}

func TestCloseWaitsForTheCallback(t *testing.T) {
	a, _ := testlan.Pair(t)
	ns := open(t, a)
	_, release := stall(t, a, ns)
	closed := make(signal, 1)
	go func() {
		if err := ns.Close(); err != nil {
			t.Error(err)
		}
		closed.raise()
	}()
	if closed.raisedWithin(quiet) {
		t.Fatal("Close returned during a callback")
	}
	release()
	if !closed.raisedWithin(patience) {
		t.Error("Close did not return")
	}
}
