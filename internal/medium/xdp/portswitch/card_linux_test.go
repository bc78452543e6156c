package portswitch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/route/ethtool"
	"github.com/srcp/srcp/internal/route/netinfo"
	"github.com/srcp/srcp/internal/test/testlan"
)

func TestDriverModeObstacles(t *testing.T) {
	queues := func(used, most int) ethtool.Channels {
		return ethtool.Channels{Receive: used, Transmit: used, MaxCombined: most}
	}
	for _, c := range []struct {
		card Card
		want string // the end of the error
	}{
		{Card{Driver: "mlx5_core", MTU: 9000, Channels: queues(8, 8)}, "<nil>"},
		{Card{Driver: "hv_netvsc", MTU: 1500}, "whose frames AF_XDP rejects"},
		{Card{Driver: "virtio_net", MTU: 3506, Channels: queues(2, 2)}, "<nil>"},
		{Card{Driver: "virtio_net", MTU: 3507}, ": run ip link set eth0 mtu 3506"},
		{Card{Driver: "ena", MTU: 3498, Channels: queues(4, 8)}, "<nil>"},
		{Card{Driver: "ena", MTU: 1500, Channels: queues(5, 8)}, ": run ethtool -L eth0 combined 4"},
		{Card{Driver: "ena", MTU: 9001, Channels: queues(8, 8)}, ": run ip link set eth0 mtu 3498 && ethtool -L eth0 combined 4"},
	} {
		c.card.Name, c.card.PageSize = "eth0", 4096
		if got := fmt.Sprint(c.card.DriverModeObstacle()); !strings.HasSuffix(got, c.want) {
			t.Errorf("%+v: got %q, want it to end with %q", c.card, got, c.want)
		}
	}
}

// lookUp returns a link of the host, and the host's namespace.
func lookUp(t *testing.T, host *testlan.Host, name string) (namespace *netinfo.Namespace, link netinfo.Link) {
	t.Helper()
	var err error
	if host.Do(func() { namespace, err = netinfo.Open() }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = namespace.Close() })
	if link, err = namespace.LinkByName(name); err != nil {
		t.Fatal(err)
	}
	return namespace, link
}

func TestARefusalOfDriverModeIsTold(t *testing.T) {
	a, _ := testlan.Pair(t, testlan.MTU(60000))
	namespace, link := lookUp(t, a, "eth0")
	a.Do(func() {
		s, err := Open(namespace, link, Options{Modes: []bpf.Mode{bpf.Driver, bpf.Generic}})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		if got := s.String(); !strings.Contains(got, "(generic mode") || !strings.Contains(got, "MTU is too large") {
			t.Errorf("got %q", got)
		}
	})
}
