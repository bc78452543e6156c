package daemon_test

import (
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/srcp"
)

// awaitCarrying waits until the daemon has moved more than probes would.
func (n *node) awaitCarrying() {
	n.t.Helper()
	moved := func() uint64 { totals := n.status().Totals; return totals.BytesSent + totals.BytesReceived }
	goal := moved() + 4<<20
	eventually(n.t, "the daemon carries the transfer", func() bool { return moved() > goal })
}

func TestATransferOutlivesEitherDaemon(t *testing.T) {
	for name, outage := range map[string]struct{ begin, end func(*node) }{
		"killed": {(*node).kill, func(n *node) {
			if n.XDPAttached() {
				n.t.Error("an XDP program was left behind")
			}
			n.serve()
		}},
		"terminated": {func(n *node) {
			n.signal(syscall.SIGTERM)
			must(n.t, n.daemon.Wait())
		}, func(n *node) { n.serve() }},
		"frozen": {func(n *node) { n.signal(syscall.SIGSTOP) }, func(n *node) { n.signal(syscall.SIGCONT) }},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := servedPair(t)
			x := startTransfer(a, b, throughDaemons, b.IP4.String(), math.MaxInt64)
			for _, victim := range []*node{a, b} {
				victim.awaitCarrying()
				outage.begin(victim)
				x.advance()
				outage.end(victim)
				victim.awaitCarrying()
			}
			x.size.Store(0)
			x.finish()
		})
	}
}

func TestAnIdleListenerReturnsToARestartedDaemon(t *testing.T) {
	a, b := servedPair(t)
	b.echo(srcp.PathDaemon)
	client := a.listen(":0", srcp.PathDaemon)
	for range 3 {
		awaitFastPath(t, client, b.at())
		a.kill()
		awaitUDP(t, client, b.at(), "srcpd")
		b.kill()
		a.serve()
		b.serve()
		eventually(t, "the listener is attached", func() bool { return b.client(port).ID != 0 })
	}
}

func TestNewSessionsOpenWithoutTheDaemon(t *testing.T) {
	a, b := pair(t)
	b.serve().echo(srcp.PathDaemon)
	b.signal(syscall.SIGSTOP)
	roundTrip(t, a.listen(":0", srcp.PathUDP), b.at())
	b.kill()
	roundTrip(t, a.listen(":0", srcp.PathUDP), b.at())
}

func TestAutoPassesAFrozenDaemon(t *testing.T) {
	a, b := pair(t)
	b.echo(srcp.PathUDP)
	a.serve().signal(syscall.SIGSTOP)
	client := a.listen(":0", srcp.PathAuto)
	awaitUDP(t, client, b.at(), "has not answered")
	a.signal(syscall.SIGCONT)
	awaitFastPath(t, client, b.at())
}

// The test runs as root, so auto could attach by itself.
func TestAutoLeavesACrashedDaemonItsInterface(t *testing.T) {
	a, b := pair(t)
	b.echo(srcp.PathUDP)
	a.serve().kill()
	early, late := a.listen(a.at().String(), srcp.PathAuto), a.listen(":0", srcp.PathAuto)
	for _, client := range []*srcp.Endpoint{early, late} {
		if awaitUDP(t, client, b.at(), "srcpd is not running"); a.XDPAttached() {
			t.Fatal("auto took the interface")
		}
	}
	a.serve()
	awaitFastPath(t, early, b.at())
}

func TestAutoAttachesByItselfAfterACleanStop(t *testing.T) {
	a, b := pair(t)
	b.echo(srcp.PathUDP)
	a.serve().signal(syscall.SIGTERM)
	must(t, a.daemon.Wait())
	if _, err := os.Stat(ipc.SetupFile(a.config.Socket)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the setup file is still there: %v", err)
	}
	awaitOwnXDP(t, a.listen(":0", srcp.PathAuto), b.at())
}

func TestAKilledClientsPortIsFreeAtOnce(t *testing.T) {
	a, b := servedPair(t)
	x := startTransfer(a, b, throughDaemons, b.IP4.String(), math.MaxInt64)
	b.awaitCarrying()
	// A frozen daemon can have no part in freeing it.
	b.signal(syscall.SIGSTOP)
	must(t, x.cats[1].Process.Kill())
	_ = x.cats[1].Wait()
	b.Do(func() {
		conn, err := net.ListenPacket("udp", fmt.Sprint(":", port))
		must(t, err)
		must(t, conn.Close())
	})
	b.signal(syscall.SIGCONT)
	successor := b.echo(srcp.PathDaemon)
	awaitFastPath(t, a.listen(":0", srcp.PathDaemon), b.at())
	eventually(t, "the successor is on the fast path", func() bool { return successor.Stats().Daemon.PacketsReceived > 0 })
}
