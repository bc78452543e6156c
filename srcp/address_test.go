package srcp_test

import (
	"fmt"
	"net/netip"
	"syscall"
	"testing"

	"github.com/srcp/srcp/srcp"
)

func TestSendingToSelf(t *testing.T) {
	for name, key := range map[string]srcp.Key{"plain": nil, "keyed": srcp.NewKey()} {
		t.Run(name, func(t *testing.T) {
			ep := listen(t, srcp.Config{Key: key})
			roundTrips(t, ep, ep.AddrPort(), 0, 5, 1<<20)
			must(t, ep.Close())
		})
	}
}

func TestFormsOfAnAddress(t *testing.T) {
	for _, c := range []struct{ client, server, typed, canonical string }{
		{"127.0.0.1:0", "127.0.0.1:0", "::ffff:127.0.0.1", "127.0.0.1"},
		{":0", ":0", "::ffff:127.0.0.1", "127.0.0.1"},
		{":0", ":0", "::", "127.0.0.1"},
		{":0", ":0", "0.0.0.0", "127.0.0.1"},
		{":0", ":0", "::1%lo", "::1"},
		{"127.0.0.1:0", ":0", "::", "127.0.0.1"},
		{"[::1]:0", ":0", "::", "::1"},
	} {
		t.Run(c.client+" to "+c.typed, func(t *testing.T) {
			client, server := listenAt(t, c.client, srcp.Config{}), listenAt(t, c.server, srcp.Config{})
			go echo(server)
			typed := netip.AddrPortFrom(netip.MustParseAddr(c.typed), server.AddrPort().Port())
			canonical := netip.AddrPortFrom(netip.MustParseAddr(c.canonical), typed.Port())
			send(t, client, typed, "typed")
			send(t, client, canonical, "canonical")
			wantEqual(t, "the sender", expect(t, client, "typed", "canonical").From, canonical)
			wantEqual(t, "the number of sessions", len(client.Stats().Peers), 1)
		})
	}
}

func TestImpossiblePeers(t *testing.T) {
	ep := listen(t, srcp.Config{})
	for to, want := range map[netip.AddrPort]string{
		{}:                                       "needs an IP address and a port",
		netip.MustParseAddrPort("127.0.0.1:0"):   "needs an IP address and a port",
		netip.MustParseAddrPort("[ff01::1]:700"): "multicast",
		netip.MustParseAddrPort("[::1]:7000"):    "other IP version",
	} {
		wantText(t, fmt.Sprint(ep.SendTo(nil, to)), want)
		wantText(t, fmt.Sprint(ep.FlushPeer(patient(t), to)), want)
		ep.Abort(to, "")
	}
	err := listenAt(t, "[::1]:0", srcp.Config{}).SendTo(nil, netip.MustParseAddrPort("[fe80::1]:7000"))
	wantText(t, fmt.Sprint(err), "needs its interface")
}

func TestAPortHasOneOwner(t *testing.T) {
	ep := listen(t, srcp.Config{})
	_, err := srcp.Listen(ep.AddrPort().String(), srcp.Config{})
	wantError(t, err, syscall.EADDRINUSE)
	must(t, ep.Close())
	listenAt(t, ep.AddrPort().String(), srcp.Config{})
}

func TestIPVersion(t *testing.T) {
	wantEqual(t, "the IPv4 wildcard", listenAt(t, ":0", srcp.Config{IPVersion: 4}).AddrPort().Addr(), netip.IPv4Unspecified())
	err := listenAt(t, ":0", srcp.Config{IPVersion: 6}).SendTo(nil, vacantPort(t))
	wantText(t, fmt.Sprint(err), "other IP version")
}
