package srcpd

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/test/testlan"
)

// attachStranger puts a program that passes everything on eth0, and returns its id.
func (n node) attachStranger() ebpf.ProgramID {
	const xdpPass = 2
	n.t.Helper()
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "stranger", Type: ebpf.XDP, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, xdpPass), asm.Return()},
	})
	must(n.t, err)
	defer program.Close()
	var attached link.Link
	n.host.Do(func() {
		attached, err = link.AttachXDP(link.XDPOptions{Program: program, Interface: n.host.Index, Flags: link.XDPGenericMode})
	})
	must(n.t, err)
	n.t.Cleanup(func() { _ = attached.Close() })
	info, err := attached.Info()
	must(n.t, err)
	return info.Program
}

func TestCheckAsRoot(t *testing.T) {
	a, _ := newPair(t, testlan.Queues(4))
	p := a.srcpd(cli.ExitSuccess, "check").logged(`\A\z`).printed(`\A(ok .*\n)+\z`,
		"^ok +AF_XDP ", "^ok +XDP program ", "^ok +UDP diagnostics ", "^ok +locked memory ",
		"^ok +CAP_NET_RAW ", "^ok +CAP_BPF ", "^ok +CAP_NET_ADMIN ",
		"^ok +eth0 link +up", "^ok +eth0 kind +veth", "^ok +eth0 mode +generic", "^ok +eth0 zero-copy +no",
		"^ok +eth0 queues +4 ", "^ok +eth0 MTU +1500", "^ok +eth0 program +none")
	if strings.Contains(p.out.String(), " lo ") {
		t.Errorf("loopback is covered:\n%s", &p.out)
	}
	a.expectNoTrace()
}

func TestCheckUnprivileged(t *testing.T) {
	a, _ := newPair(t)
	a = a.as(nobody)
	a.srcpd(cli.ExitFailure, "check").logged("cannot run").printed(
		"^warn +AF_XDP +cannot tell", "^warn +XDP program +cannot tell", "^ok +UDP diagnostics ",
		"^fail +CAP_NET_RAW .*run as root", "^fail +CAP_BPF ", "^fail +CAP_NET_ADMIN ", "^ok +eth0 queues ")
	a.attr.AmbientCaps = []uintptr{unix.CAP_NET_RAW, unix.CAP_NET_ADMIN}
	a.srcpd(cli.ExitFailure, "check").printed("^ok +AF_XDP ", "^ok +CAP_NET_RAW ", "^fail +CAP_BPF ", "^ok +CAP_NET_ADMIN ")
}

func TestCheckLockedMemory(t *testing.T) {
	a, _ := newPair(t)
	a = a.as(nobody)
	a.attr.AmbientCaps = []uintptr{unix.CAP_NET_RAW, unix.CAP_NET_ADMIN, unix.CAP_BPF}
	need := memoryFor(plainLink, 1)
	remedy := fmt.Sprintf(".*ulimit -l %d.*CAP_IPC_LOCK", need.wanted>>10)
	a.limited("memlock", need.least-1).srcpd(cli.ExitFailure, "check").printed("^fail +locked memory " + remedy)
	a.limited("memlock", need.least).srcpd(cli.ExitSuccess, "check").printed("^warn +locked memory " + remedy)
	a.limited("memlock", need.wanted).srcpd(cli.ExitSuccess, "check").printed("^ok +locked memory ")

	// A second interface counts only if both are to be served.
	a.host.Run("ip", "link", "add", "mv0", "link", "eth0", "up", "type", "macvlan")
	a.limited("memlock", need.least).srcpd(cli.ExitSuccess, "check")
	a.limited("memlock", need.least).srcpd(cli.ExitFailure, "check", "--iface", "eth0,mv0").printed("^fail +locked memory ", "^ok +mv0 link ")

	a.attr.AmbientCaps = append(a.attr.AmbientCaps, unix.CAP_IPC_LOCK)
	a.limited("memlock", 0).srcpd(cli.ExitSuccess, "check").printed("^ok +locked memory .*CAP_IPC_LOCK")
}

func TestCheckInterfaces(t *testing.T) {
	a, _ := newPair(t, testlan.MTU(9000))
	a.host.Run("ip", "link", "add", "vx0", "type", "vxlan", "id", "1", "dstport", "4789")
	a.srcpd(cli.ExitSuccess, "check").printed("^fail +vx0 kind .*vxlan", "^warn +eth0 MTU +9000.* 3840 bytes")
	a.srcpd(cli.ExitFailure, "check", "--iface", "eth0,vx0")
	a.srcpd(cli.ExitFailure, "check", "--iface", "absent0").printed("^fail +absent0 link .*no such interface")
	a.host.Run("ip", "link", "set", "eth0", "down")
	a.srcpd(cli.ExitFailure, "check").logged("no interface is usable").printed("^fail +eth0 link .*ip link set eth0 up")
}

func TestCheckFindsStrangersProgram(t *testing.T) {
	a, _ := newPair(t)
	failure := fmt.Sprintf("^fail +eth0 program +another XDP program is attached, id %d", a.attachStranger())
	a.srcpd(cli.ExitFailure, "check").printed(failure + ` \(stranger\): stop its owner`)
	a.as(nobody).srcpd(cli.ExitFailure, "check").printed(failure + ": ")

	// A daemon that waits for the interface does not make the program its own.
	a.serve("--mode", "666")
	a.as(nobody).srcpd(cli.ExitFailure, "check").printed(failure)
	newNode(t, a.host).srcpd(cli.ExitFailure, "check").printed(failure)
}

func TestCheckFindsASuspendedProgram(t *testing.T) {
	a, _ := newPair(t)
	a.host.Do(func() {
		reservation, err := net.Listen("unix", fmt.Sprint("@srcp/suspended/", a.host.Index))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = reservation.Close() })
	})
	a.as(nobody).srcpd(cli.ExitFailure, "check").printed("^fail +eth0 program +an SRCP program has suspended")
}

func TestCheckBesideRunningDaemon(t *testing.T) {
	const group = 61000
	a, b := newPair(t)
	owner := `the running srcpd's \(pid ` + a.serve("--group", decimal(group)).pid() + ","
	a.srcpd(cli.ExitSuccess, "check", "--iface", "eth0").printed("^ok +eth0 program +" + owner)
	newNode(t, a.host).srcpd(cli.ExitSuccess, "check").printed("^ok +eth0 program +" + owner)
	a.as(nobody, group).srcpd(cli.ExitSuccess, "check").printed("^ok +eth0 program +"+owner, "^warn +CAP_BPF .*do not need it")
	a.as(nobody).srcpd(cli.ExitFailure, "check").printed("^warn +eth0 program .*probably "+owner, "^fail +CAP_BPF ")
	a.stream(b)
}

func TestDriverFeatures(t *testing.T) {
	a, _ := newPair(t)
	a.host.Do(func() {
		veth, err := queryXDPFeatures(a.host.Index)
		if _, absent := netlink.GenlFamilyGet("netdev"); absent != nil {
			if !errors.Is(err, errNoFeatures) {
				t.Errorf("without the netdev family: %b (%v)", veth, err)
			}
			return
		}
		must(t, err)
		loopback, err := queryXDPFeatures(1)
		if err != nil || !veth.allowDriverMode() || veth&xdpZeroCopy != 0 || loopback != 0 {
			t.Errorf("veth has %b and loopback %b (%v)", veth, loopback, err)
		}
	})
}

func TestJudgementsOfOtherHosts(t *testing.T) {
	for _, c := range []struct {
		features xdpFeatures
		err      error
		want     string
	}{
		{xdpBasic | xdpRedirect | xdpZeroCopy, nil, "^{ok mode .*} {ok zero-copy"},
		{xdpBasic | xdpRedirect, nil, "^{ok mode .*} {warn zero-copy .*copied"},
		{xdpBasic, nil, "^{warn mode generic.*} {warn zero-copy"},
		{0, errNoFeatures, "^{warn mode cannot tell.*} {warn zero-copy cannot tell"},
	} {
		matches(t, fmt.Sprintln(judgeFeatures(c.features, true, c.err)), c.want)
	}
	matches(t, fmt.Sprintln(judgeFeatures(xdpBasic|xdpRedirect|xdpZeroCopy, false, nil)), "{warn zero-copy .*MTU")
	matches(t, fmt.Sprint(judgeProbe("AF_XDP", "", unix.EAFNOSUPPORT, false)), "^{fail AF_XDP unsupported")
	matches(t, fmt.Sprint(judgeProbe("AF_XDP", "", unix.EPERM, true)), "^{fail AF_XDP forbidden.*seccomp")
}
