//go:build linux && !srcp_portable

package srcp_test

import (
	"syscall"
	"testing"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

func TestWithoutPrivileges(t *testing.T) {
	a, b := testlan.Pair(t)
	server := listenOn(t, b, lanWildcard, overXDP)
	asNobody := func(path string) string {
		c := newChild("send", at(b.IP4).String(), "SRCP_PATH="+path)
		c.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		return c.startWith(t, a.Start).line
	}
	fallback := asNobody("auto")
	wantText(t, fallback, "udp: ")
	wantText(t, fallback, "needs CAP_NET_RAW")
	expect(t, server, "hello")

	failure := asNobody("xdp")
	wantText(t, failure, "error: srcp: "+srcp.ErrNoPath.Error())
	wantText(t, failure, "needs CAP_NET_RAW")
}

func TestAnotherProgramIsAttached(t *testing.T) {
	a, b := testlan.Pair(t)
	other, err := bpf.Load(1, 1500)
	must(t, err)
	defer other.Close()
	a.Do(func() { must(t, other.Attach(a.Index, bpf.Generic)) })
	wantRemedy := func(err error) {
		t.Helper()
		wantError(t, err, srcp.ErrNoPath)
		wantText(t, err.Error(), "another XDP program is attached")
		wantText(t, err.Error(), "use the path auto")
	}

	server := echoOn(t, b, srcp.Config{})
	auto := listenOn(t, a, ":0", srcp.Config{})
	roundTrips(t, auto, at(b.IP4), lanSizes...)
	wantEqual(t, "the path", auto.Stats().Path, srcp.PathUDP)
	wantText(t, auto.Stats().Reason, "another XDP program is attached")

	a.Do(func() { _, err = srcp.Listen(at(a.IP4).String(), overXDP) })
	wantRemedy(err)
	// A wildcard finds out with its first peer, whichever side begins.
	wildcard := listenOn(t, a, lanWildcard, overXDP)
	send(t, wildcard, at(b.IP4), "lost")
	wantRemedy(wildcard.Flush(patient(t)))
	send(t, listenOn(t, b, ":0", srcp.Config{}), at(a.IP4), "lost")
	_, _, err = wildcard.RecvFrom(nil)
	wantRemedy(err)
	must(t, server.Shutdown(patient(t)))

	must(t, other.Close())
	echoOn(t, b, srcp.Config{})
	awaitXDP(t, wildcard, at(b.IP4))
}

func TestAnInterfaceThatDoesNotExist(t *testing.T) {
	a, b := testlan.Pair(t)
	var err error
	a.Do(func() { _, err = srcp.Listen(":0", srcp.Config{Path: srcp.PathXDP, Interface: "eth9"}) })
	wantError(t, err, srcp.ErrNoPath)
	wantText(t, err.Error(), "eth9")

	echoOn(t, b, srcp.Config{})
	auto := listenOn(t, a, ":0", srcp.Config{Interface: "eth9"})
	roundTrips(t, auto, at(b.IP4), 1)
	wantText(t, auto.Stats().Reason, "through eth0, not eth9")
	wantEqual(t, "a program", a.XDPAttached(), false)
}

func TestAPeerOnTheSameHost(t *testing.T) {
	a, _ := testlan.Pair(t)
	echoOn(t, a, overXDP)
	client := listenOn(t, a, ":0", overXDP)
	roundTrips(t, client, at(a.IP4), lanSizes...)
	wantEqual(t, "the reason", client.Stats().Reason, "the peer is on this host")
}
