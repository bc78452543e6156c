package bpf

import (
	"errors"
	"net"
	"net/netip"
	"runtime/debug"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
)

func TestCapabilities(t *testing.T) {
	a, _ := testlan.Pair(t)
	for _, tooFew := range []uint64{0, 1 << unix.CAP_BPF, 1 << unix.CAP_NET_ADMIN} {
		testlan.WithOnly(t, tooFew, func() {
			_, err := Load(1, testMaxFrame)
			if !errors.Is(err, unix.EPERM) || !strings.Contains(err.Error(), "CAP_BPF and CAP_NET_ADMIN") {
				t.Errorf("with capabilities %#x: %v", tooFew, err)
			}
		})
	}
	a.Do(func() {
		testlan.WithOnly(t, 1<<unix.CAP_BPF|1<<unix.CAP_NET_ADMIN, func() {
			p := mustLoad(t, 1)
			must(t, p.Steer(steered4))
			must(t, p.Attach(a.Index, Driver))
		})
	})
}

func TestBadArguments(t *testing.T) {
	a, _ := testlan.Pair(t)
	p := mustLoad(t, 2)
	s := addSocket(t, a, p, 0)
	loadErr := func(queues, maxFrame int) error { _, err := Load(queues, maxFrame); return err }
	a.Do(func() {
		for name, c := range map[string]struct{ got, want error }{
			"no queues":         {loadErr(0, testMaxFrame), unix.EINVAL},
			"too many queues":   {loadErr(maxQueues+1, testMaxFrame), unix.EINVAL},
			"no frame limit":    {loadErr(1, 0), unix.EINVAL},
			"negative queue":    {p.SetSocket(-1, s.FD()), unix.EINVAL},
			"queue beyond":      {p.SetSocket(2, s.FD()), unix.EINVAL},
			"closed socket":     {p.SetSocket(0, -1), unix.EBADF},
			"zero address":      {p.Steer(netip.AddrPort{}), unix.EINVAL},
			"IPv4 wildcard":     {p.Steer(netip.MustParseAddrPort("0.0.0.0:7000")), unix.EINVAL},
			"IPv6 wildcard":     {p.Steer(netip.MustParseAddrPort("[::%eth0]:7000")), unix.EINVAL},
			"port zero":         {p.Unsteer(netip.MustParseAddrPort("192.0.2.1:0")), unix.EINVAL},
			"zero mode":         {p.Attach(a.Index, 0), unix.EINVAL},
			"no interface":      {p.Attach(0, Generic), unix.ENODEV},
			"absent interface":  {p.Attach(9999, Generic), unix.EINVAL},
			"loopback's driver": {p.Attach(1, Driver), unix.EOPNOTSUPP},
		} {
			if !errors.Is(c.got, c.want) {
				t.Errorf("%s: got %v, want %v", name, c.got, c.want)
			}
		}
	})
}

// bpfDescriptors counts those of the kinds bpf-map, bpf-prog, bpf_link and btf.
func bpfDescriptors(t *testing.T) int { return testkit.CountDescriptors(t, "anon_inode:b") }

func TestCloseReleasesEverything(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // finalizers would hide a leak
	a, _ := testlan.Pair(t)
	before := bpfDescriptors(t)
	p := mustLoad(t, 1)
	must(t, attach(a, p, Generic))
	must(t, p.Close())
	if after := bpfDescriptors(t); after != before {
		t.Errorf("%d BPF descriptors, up from %d", after, before)
	}
	for i, err := range []error{attach(a, p, Generic), p.Detach(), p.SetSocket(0, 0), p.Steer(steered4), p.Unsteer(steered4)} {
		if !errors.Is(err, net.ErrClosed) {
			t.Errorf("call %d after Close: %v", i, err)
		}
	}
}
