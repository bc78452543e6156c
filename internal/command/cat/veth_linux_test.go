package cat_test

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"io"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

var wholeTree = flag.Bool("whole-tree", false, "send the whole Go tree in every case, not only the first")

// treeCase sends a tar of the Go toolchain from one host to another.
type treeCase struct {
	from, to         *testlan.Host
	address          netip.Addr
	fromPath, toPath srcp.Path
	attr             *syscall.SysProcAttr
	whole            bool
	// midway runs while the transfer is under way.
	midway func()
}

func (c treeCase) run(t *testing.T) srcp.Stats {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	must(t, err)
	part := "src/cmd/compile"
	if c.whole || *wholeTree {
		part = "."
	}
	tar := exec.CommandContext(t.Context(), "tar", "-c", "-C", strings.TrimSpace(string(root)), part)
	archive, err := tar.StdoutPipe()
	must(t, err)
	must(t, tar.Start())

	sent, received := sha256.New(), sha256.New()
	began := time.Now()
	l := process{host: c.to, stdout: received, attr: c.attr}.start(t, "-lv", "7000", "--path", string(c.toPath))
	l.address()
	stdin, feed := pipe(t)
	sender := process{host: c.from, stdin: stdin, attr: c.attr}.start(t, c.address.String(), "7000", "--stats", "--path", string(c.fromPath))
	must(t, stdin.Close())
	both := io.MultiWriter(feed, sent)
	head, err := io.CopyN(both, archive, 8<<20)
	must(t, err)
	// A session starts in the kernel, and stays there for some milliseconds if its first probes are lost.
	before := c.to.InOctets()
	var rest int64
	copied := make(chan error, 1)
	go func() {
		var err error
		rest, err = io.Copy(both, archive)
		copied <- err
	}()
	if c.midway != nil {
		c.midway()
	}
	must(t, <-copied)
	must(t, tar.Wait())
	l.staysSmall()
	sender.staysSmall()
	must(t, feed.Close())
	stats := sender.succeeds().stats()
	l.succeeds()
	if !bytes.Equal(sent.Sum(nil), received.Sum(nil)) {
		t.Error("the copy differs")
	}
	share := float64(c.to.InOctets()-before) / float64(rest)
	t.Logf("%d MB in %v, %.3f%% through the stack, %d retransmissions; %s: %s",
		(head+rest)/1e6, time.Since(began).Round(time.Millisecond), 100*share, stats.Retransmissions, stats.Path, stats.Reason)
	if c.fromPath == srcp.PathXDP && c.toPath == srcp.PathXDP && share >= 0.01 {
		t.Error("that is not under 1%")
	}
	if c.toPath == srcp.PathUDP && share < 1 {
		t.Error("InOctets missed data that went through the stack")
	}
	if c.from.XDPAttached() || c.to.XDPAttached() {
		t.Error("an XDP program is left attached")
	}
	return stats
}

func overXDP(from, to *testlan.Host) treeCase {
	return treeCase{from: from, to: to, address: to.IP4, fromPath: srcp.PathXDP, toPath: srcp.PathXDP}
}

func TestTreeOverXDPBesideOtherTraffic(t *testing.T) {
	a, b := testlan.Pair(t)
	var listener net.Listener
	var client net.Conn
	var err error
	b.Do(func() { listener, err = net.Listen("tcp", ":7000") })
	must(t, err)
	defer listener.Close()
	a.Do(func() { client, err = net.Dial("tcp", net.JoinHostPort(b.IP4.String(), "7000")) })
	must(t, err)
	defer client.Close()
	server, err := listener.Accept()
	must(t, err)
	defer server.Close()
	must(t, server.SetDeadline(time.Now().Add(patience)))

	c := overXDP(a, b)
	c.whole = true
	c.midway = func() {
		if !a.XDPAttached() || !b.XDPAttached() {
			t.Error("no XDP program is attached")
		}
		a.Run("ping", "-c", "5", "-i", "0.05", "-w", "20", b.IP4.String())
		put(t, client, "tcp")
		got := make([]byte, 3)
		if _, err := io.ReadFull(server, got); err != nil || string(got) != "tcp" {
			t.Errorf("TCP gave %q, %v", got, err)
		}
	}
	c.run(t)
}

func TestTreeOverUDP(t *testing.T) {
	for _, paths := range [][2]srcp.Path{{"udp", "xdp"}, {"xdp", "udp"}, {"udp", "udp"}} {
		t.Run(string(paths[0]+" to "+paths[1]), func(t *testing.T) {
			c := overXDP(testlan.Pair(t))
			c.fromPath, c.toPath = paths[0], paths[1]
			if stats := c.run(t); stats.Path != c.fromPath {
				t.Errorf("the path was %s", stats.Path)
			}
		})
	}
}

func TestTreeWithoutPrivileges(t *testing.T) {
	const nobody = 65534
	c := overXDP(testlan.Pair(t))
	c.attr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	c.fromPath, c.toPath = srcp.PathAuto, srcp.PathAuto
	if stats := c.run(t); stats.Path != srcp.PathUDP {
		t.Errorf("the path was %s", stats.Path)
	}
	process{host: c.from, attr: c.attr}.start(t, "--path", "xdp", c.address.String(), "7000").fails("CAP_")
}

func TestTreeOverIPv6(t *testing.T) {
	c := overXDP(testlan.Pair(t))
	c.address = c.to.IP6
	c.run(t)
}

func TestTreeThroughARouter(t *testing.T) {
	a, b, _ := testlan.Routed(t)
	overXDP(a, b).run(t)
}

func TestTreeWithLoss(t *testing.T) {
	lan := testlan.Bridged(t, 2, testlan.Wire())
	lan.Lose(100)
	if stats := overXDP(lan.Hosts[0], lan.Hosts[1]).run(t); stats.Retransmissions < stats.DataPackets/20 {
		t.Error("too little was lost")
	}
}

func TestKilledPeerOverXDP(t *testing.T) {
	a, b := testlan.Pair(t)
	l := process{host: b, stdout: stalled(t)}.start(t, "-lvp", "7000", "--path", "xdp")
	l.address()
	c := process{host: a, stdin: endless(t)}.start(t, "-v", "--path", "xdp", b.IP4.String(), "7000")
	c.log.await(t, `path xdp: \w+`)
	c.staysFor(time.Second)
	l.staysSmall()
	c.staysSmall()
	l.signal(syscall.SIGKILL)
	c.fails("killed")
}

func TestScanOfARangeAndAService(t *testing.T) {
	a, b := testlan.Pair(t)
	process{host: b}.start(t, "-lv", "domain").address()
	process{host: a}.start(t, "-zv", b.IP4.String(), "52-54").succeeds().log.await(t, `:52: .*refused.*\n.*:53 succeeded\n.*:54: .*refused`)
}
