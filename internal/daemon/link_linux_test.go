package daemon_test

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// stack moves the node's address to a new link, upper, that the commands make.
func (n *node) stack(commands ...string) {
	for _, line := range append(commands, "address flush dev eth0", fmt.Sprintf("address add %v/24 dev upper", n.IP4), "link set upper up") {
		n.run("ip " + line)
	}
}

var (
	bridge  = []string{"link add upper type bridge", "link set eth0 master upper"}
	macvlan = []string{"link add upper link eth0 type macvlan mode bridge"}
)

func (n *node) awaitTrouble(part string) {
	n.t.Helper()
	eventually(n.t, "the interface's trouble is "+part, func() bool {
		s := n.status().Interfaces[0]
		return !s.Serving && strings.Contains(s.Trouble, part)
	})
}

func TestStackedLinksHaveTheFastPath(t *testing.T) {
	for name, c := range map[string]struct {
		commands, interfaces []string
		attachedTo           string
	}{
		"a bridge":                 {bridge, []string{"upper"}, "upper"},
		"a bridge's port":          {bridge, []string{"eth0"}, "eth0"},
		"a macvlan":                {macvlan, []string{"upper"}, "eth0"},
		"a macvlan's parent":       {macvlan, []string{"eth0"}, "eth0"},
		"a macvlan and its parent": {macvlan, []string{"upper", "eth0"}, "eth0"},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t)
			for i, n := range []*node{a, b} {
				n.stack(c.commands...)
				n.run(fmt.Sprintf("ip address add fe80::%d/64 dev upper nodad", i+1))
				n.config.Interfaces = c.interfaces
				n.serve()
				eventually(t, "every link is served", func() bool {
					return !slices.ContainsFunc(n.status().Interfaces, func(s ipc.InterfaceStatus) bool { return !s.Serving || s.AttachedTo != c.attachedTo })
				})
			}
			wantStackBypassed(a, b, throughDaemons, b.IP4.String())
			wantStackBypassed(a, b, throughDaemons, "fe80::2%upper")
			b.echo(srcp.PathAuto)
			awaitFastPath(t, a.listen(":0", srcp.PathAuto), b.at())
		})
	}
}

func TestStackedLinksNeedNoDaemon(t *testing.T) {
	for name, commands := range map[string][]string{"bridge": bridge, "macvlan": macvlan} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t)
			a.stack(commands...)
			b.stack(commands...)
			wantStackBypassed(a, b, [2]srcp.Path{srcp.PathXDP, srcp.PathXDP}, b.IP4.String())
		})
	}
}

func wantStackBypassed(a, b *node, paths [2]srcp.Path, host string) {
	a.t.Helper()
	const size = 8 << 20
	before := b.InOctets()
	stats := startTransfer(a, b, paths, host, size).finish()
	if stack := b.InOctets() - before; stack > size/2 {
		a.t.Errorf("%d bytes to %s passed the receiver's stack, on %s and %s", stack, host, stats[0].Reason, stats[1].Reason)
	}
}

func TestAPeerBehindAnotherPortIsNotServed(t *testing.T) {
	a, b := pair(t)
	b.echo(srcp.PathUDP)
	a.stack(append(bridge, "link add spare up master upper type veth", "link set veth0 up")...)
	a.config.Interfaces = []string{"spare"}
	client := a.serve().listen(":0", srcp.PathDaemon)
	err := errors.Join(client.SendTo(nil, b.at()), client.Flush(testContext(t)))
	if wantText(t, fmt.Sprint(err), "start it with --iface upper"); !errors.Is(err, srcp.ErrNoPath) {
		t.Errorf("%v is not ErrNoPath", err)
	}
}

func TestAMacvlanInAContainerFallsBack(t *testing.T) {
	a, b := pair(t)
	b.config.Interfaces = []string{"upper"}
	b.serve()
	a.run(fmt.Sprint("ip link add upper link eth0 netns ", b.daemon.Process.Pid, " type macvlan"))
	b.awaitTrouble("is in another namespace")
}

// A VXLAN stands for the other kinds, which a test kernel may lack. Debian's have
// them all, so hack/kernels sets SRCP_TEST_ALL_LINKS.
func TestOtherKindsFallBack(t *testing.T) {
	kinds := map[string]string{"vxlan": "type vxlan id 1 dstport 4789 remote PEER"}
	if os.Getenv("SRCP_TEST_ALL_LINKS") == "1" {
		kinds["vlan"], kinds["ipvlan"] = "link eth0 type vlan id 7", "link eth0 type ipvlan mode l2"
		t.Run("bond", testABondFallsBack)
	}
	for kind, arguments := range kinds {
		t.Run(kind, func(t *testing.T) {
			a, b := pair(t)
			for i, n := range []*node{a, b} {
				n.run("ip link add upper up " + strings.ReplaceAll(arguments, "PEER", fmt.Sprint("10.77.0.", 2-i)))
				n.run(fmt.Sprintf("ip address add 10.78.0.%d/24 dev upper", 1+i))
			}
			reason, peer := "upper is of the kind "+kind, netip.MustParseAddrPort("10.78.0.2:7000")
			b.echo(srcp.PathUDP)
			awaitUDP(t, a.listen(":0", srcp.PathAuto), peer, reason)

			a.config.Interfaces = []string{"upper", "eth0"}
			a.serve().awaitTrouble(reason)
			awaitUDP(t, a.listen(":0", srcp.PathAuto), peer, reason)
			awaitFastPath(t, a.listen(":0", srcp.PathAuto), b.at())
		})
	}
}

func testABondFallsBack(t *testing.T) {
	const ofBond = "upper is of the kind bond"
	for served, trouble := range map[string]string{"upper": ofBond, "eth0": "eth0 is a port of upper, which is of the kind bond"} {
		t.Run(served, func(t *testing.T) {
			a, b := pair(t)
			a.stack("link add upper type bond mode active-backup", "link set eth0 down", "link set eth0 master upper")
			b.echo(srcp.PathUDP)
			awaitUDP(t, a.listen(":0", srcp.PathAuto), b.at(), ofBond)

			a.config.Interfaces = []string{served}
			a.serve().awaitTrouble(trouble)
			awaitUDP(t, a.listen(":0", srcp.PathAuto), b.at(), ofBond)
		})
	}
}

func TestItKeepsTryingAnInterface(t *testing.T) {
	a, b := pair(t)
	b.echo(srcp.PathUDP)
	a.config.Interfaces = []string{"upper"}
	a.serve().awaitTrouble("no such interface")
	client := a.listen(":0", srcp.PathAuto)

	a.run("ip " + macvlan[0])
	a.awaitTrouble("upper is down")
	stranger, err := bpf.Load(1, 1500)
	must(t, err)
	defer stranger.Close()
	a.Do(func() {
		must(t, stranger.Attach(a.Index, bpf.Generic))
	})
	a.stack()
	a.awaitTrouble("eth0 is busy")
	awaitUDP(t, client, b.at(), "eth0 is busy")
	must(t, stranger.Close())
	awaitFastPath(t, client, b.at())

	a.run("ip link set upper down")
	a.awaitTrouble("upper is down")
	a.run("ip link set upper up")
	awaitFastPath(t, client, b.at())

	a.run("ip link delete upper")
	a.awaitTrouble("no such interface")
	a.stack(macvlan...)
	awaitFastPath(t, client, b.at())
}

func TestClientsFollowTheMTUUp(t *testing.T) {
	a, b := servedPair(t)
	b.echo(srcp.PathDaemon)
	client := a.listen(":0", srcp.PathDaemon)
	awaitFastPath(t, client, b.at())
	a.run("ip link set eth0 mtu 9000")
	b.run("ip link set eth0 mtu 9000")
	message := make([]byte, 60_000)
	eventually(t, "packets outgrow the first slots", func() bool {
		must(t, client.SendTo(message, b.at()))
		_, _, err := client.RecvFrom(message)
		must(t, err)
		peer := client.Stats().Peers[0]
		return peer.Path == srcp.PathDaemon && peer.PacketSize > ipc.SmallSlot
	})
}

func TestAStrangerCannotReserveAnInterface(t *testing.T) {
	a, _ := pair(t)
	a.config.Interfaces = []string{"later"}
	stranger := exec.Command("/proc/self/exe")
	stranger.Env = []string{squatVariable + "=@srcpd/interface/later"}
	stranger.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	a.Start(stranger)
	eventually(t, "the stranger listens", func() bool { return strings.Contains(a.run("ss -Hxl"), "@srcpd/interface/later") })
	a.serve()
}

func TestItFollowsTheNextHop(t *testing.T) {
	ha, hb, router := testlan.Routed(t)
	a, b := newNode(t, ha).serve(), newNode(t, hb).serve()
	b.echo(srcp.PathDaemon)
	client := a.listen(":0", srcp.PathDaemon)
	awaitFastPath(t, client, b.at())
	router.Run("ip", "link", "set", "eth0", "address", "02:00:00:00:00:99")
	a.run("ip neighbour flush all")
	awaitFastPath(t, client, b.at())
}

// An unprivileged client cannot see policies, so the daemon must.
func TestIPsecIsNotBypassed(t *testing.T) {
	a, b := pair(t)
	b.echo(srcp.PathUDP)
	h := attachRogue(a.serve(), bind(a, "0.0.0.0:7001", nil))
	if v := h.ask(a.IP4, b.IP4); v.MaxSize == 0 {
		t.Fatal(v.Reason)
	}
	a.run("ip xfrm policy add src 10.77.0.1 dst 10.77.0.2 dir out tmpl proto esp mode transport")
	// The client does not ask again, and is stopped all the same.
	eventually(t, "its packets are dropped", func() bool {
		h.send(a.IP4, b.at(), packet("clear"))
		return a.client(7001).Drops.NoRoute > 0
	})
	wantText(t, h.ask(a.IP4, b.IP4).Reason, "an IPsec policy applies")
}

func TestPathDaemonNamesTheRemedy(t *testing.T) {
	a, b := pair(t)
	refusal := func(n *node, config srcp.Config, want string) {
		t.Helper()
		config.Path = srcp.PathDaemon
		_, err := n.tryListen(":0", config)
		if wantText(t, fmt.Sprint(err), want); !errors.Is(err, srcp.ErrNoPath) {
			t.Errorf("%v is not ErrNoPath", err)
		}
	}
	refusal(a, srcp.Config{}, "srcpd is not running at "+a.config.Socket)
	refusal(a.serve(), srcp.Config{Interface: "eth1"}, "start it with --iface eth1")
	b.config.Socket = a.config.Socket
	refusal(b, srcp.Config{}, "serves another network namespace")

	// There, auto is free to attach by itself.
	a.echo(srcp.PathDaemon)
	awaitOwnXDP(t, b.listen(":0", srcp.PathAuto), a.at())
}
