package daemon_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/protocol/wire"
)

func with(t *testing.T, level, option int) func(fd int) {
	return func(fd int) { must(t, unix.SetsockoptInt(fd, level, option, 1)) }
}

func TestSocketsThatProveNothingAreRefused(t *testing.T) {
	a, b := pair(t)
	a.serve()
	connected := bind(a, "0.0.0.0:7005", nil)
	must(t, unix.Connect(connected, &unix.SockaddrInet4{Addr: b.IP4.As4(), Port: 1}))
	// The option is cleared again, so only the address gives this one away.
	free := bind(a, "10.77.0.9:7006", with(t, unix.IPPROTO_IP, unix.IP_FREEBIND))
	must(t, unix.SetsockoptInt(free, unix.IPPROTO_IP, unix.IP_FREEBIND, 0))
	tcp := socket(a, unix.AF_INET, unix.SOCK_STREAM)
	must(t, unix.Bind(tcp, &unix.SockaddrInet4{Port: port}))

	cases := []struct {
		fds  []int
		want string
	}{
		{nil, "one UDP socket"},
		{[]int{tcp, tcp}, "one UDP socket"},
		{[]int{int(os.Stderr.Fd())}, "not a UDP socket"},
		{[]int{tcp}, "not a UDP socket"},
		{[]int{connected}, "must not be connected"},
		{[]int{bind(b, "0.0.0.0:7000", nil)}, "another network namespace"},
		{[]int{free}, "10.77.0.9, which is not an address of this host"},
		{[]int{bind(a, "[fd77::9]:7007", with(t, unix.IPPROTO_IPV6, unix.IPV6_FREEBIND))}, "not an address of this host"},
		{[]int{bind(a, "0.0.0.0:7008", with(t, unix.SOL_SOCKET, unix.SO_REUSEADDR))}, "shares its port"},
		{[]int{bind(a, "0.0.0.0:7009", with(t, unix.SOL_SOCKET, unix.SO_REUSEPORT))}, "shares its port"},
	}
	for _, c := range cases {
		_, welcome, fds := request(a, toAttach, c.fds...)
		if wantText(t, welcome.Refusal, c.want); len(fds) > 0 {
			t.Errorf("a refusal came with %d descriptors", len(fds))
		}
	}
	s := a.status()
	if last := s.Refusals[len(s.Refusals)-1]; s.Refused != uint64(len(cases)) || len(s.Clients) > 0 || last.PID != os.Getpid() || last.User != "root" {
		t.Errorf("the status is %+v", s)
	}
}

func TestAClientSendsOnlyAsItself(t *testing.T) {
	a, b := pair(t)
	a.run("ip address add 10.77.0.3/24 dev eth0")
	other := netip.MustParseAddr("10.77.0.3")
	a.plainSocket("10.77.0.3:7001")
	peer := b.plainSocket("0.0.0.0:7000")
	r := attachRogue(a.serve(), bind(a, "10.77.0.1:7001", nil))

	for from, want := range map[netip.Addr]string{
		other:                            "does not hold 10.77.0.3:7001",
		netip.MustParseAddr("10.77.0.9"): "not an address of this host",
		netip.MustParseAddr("127.0.0.1"): "not an address of this host",
	} {
		wantText(t, r.ask(from, b.IP4).Reason, want)
		r.send(from, b.at(), packet("from another's address"))
	}
	for _, to := range []string{"10.77.0.255", "255.255.255.255", "224.0.0.1", "10.77.0.1", "127.0.0.1"} {
		if v := r.ask(a.IP4, netip.MustParseAddr(to)); v.MaxSize > 0 {
			t.Errorf("it would send to %s", to)
		}
	}
	v := r.ask(a.IP4, b.IP4)
	opening := packet("an opening")
	(&wire.Header{Type: wire.TypeOpen, Length: len(opening)}).Put(opening)
	for _, bad := range [][]byte{nil, []byte("a datagram that is not SRCP at all"), opening, packet("cut short")[:25], packet(string(make([]byte, v.MaxSize)))} {
		r.send(a.IP4, b.at(), bad)
	}
	r.send(a.IP4, b.at(), packet("honest"))

	if got, from := peer.next(testTimeout); got != "honest" || from != netip.AddrPortFrom(a.IP4, 7001) {
		t.Fatalf("the peer got %q from %v", got, from)
	}
	eventually(t, "all are counted", func() bool {
		c := a.client(7001)
		return c.PacketsSent == 1 && c.Drops == ipc.Drops{NoRoute: 3, Invalid: 5}
	})
}

func TestAClientReadsOnlyItsOwnPackets(t *testing.T) {
	a, b := pair(t)
	a.serve()
	peer := b.plainSocket("0.0.0.0:7000")
	var rogues [2]*rogue
	for i := range rogues {
		rogues[i] = attachRogue(a, bind(a, fmt.Sprint("0.0.0.0:", 7001+i), nil))
		rogues[i].ask(a.IP4, b.IP4)
	}
	peer.send(netip.AddrPortFrom(a.IP4, 7001), "a secret")
	peer.send(netip.AddrPortFrom(a.IP4, 7002), "its own")
	for i, want := range []string{"a secret", "its own"} {
		eventually(t, "the packet arrives", func() bool { return slices.Equal(rogues[i].received(), []string{want}) })
	}
	memory, err := os.ReadFile(fmt.Sprint("/proc/self/fd/", rogues[1].file))
	if must(t, err); bytes.Contains(memory, []byte("a secret")) || !bytes.Contains(memory, []byte("its own")) {
		t.Error("the second client's memory does not hold just its own packet")
	}
}

func disconnect(fd int) error {
	var unspecified unix.RawSockaddr
	if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&unspecified)), unsafe.Sizeof(unspecified)); errno != 0 {
		return errno
	}
	return nil
}

func TestAPortThatIsGivenUpIsLost(t *testing.T) {
	for name, giveUp := range map[string]func(fd int) error{
		"connect(AF_UNSPEC)": disconnect,
		"close":              func(fd int) error { return unix.Dup3(2, fd, unix.O_CLOEXEC) },
		// This narrows a wildcard to the loopback address.
		"connect": func(fd int) error { return unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: 1}) },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t)
			peer, udp := b.plainSocket("0.0.0.0:7000"), bind(a, "0.0.0.0:0", nil)
			r := attachRogue(a.serve(), udp)
			at := netip.AddrPortFrom(a.IP4, a.status().Clients[0].Port)
			r.ask(a.IP4, b.IP4)
			peer.send(at, "before")
			eventually(t, "the packet arrives", func() bool { return len(r.received()) > 0 })

			must(t, giveUp(udp))
			heir := a.plainSocket(at.String())
			time.Sleep(time.Millisecond) // The lease runs out.
			eventually(t, "the heir gets its packets", func() bool {
				peer.send(at, "after")
				got, _ := heir.next(10 * time.Millisecond)
				return got == "after"
			})
			if stolen := r.received(); len(stolen) > 0 {
				t.Errorf("the client read %q", stolen)
			}
			before := a.client(at.Port()).Drops
			r.send(a.IP4, b.at(), packet("forged"))
			eventually(t, "the forgery is dropped", func() bool { return a.client(at.Port()).Drops != before })
			if got, _ := peer.next(10 * time.Millisecond); got != "" {
				t.Errorf("the peer got %q", got)
			}
			wantText(t, r.ask(a.IP4, b.IP4).Reason, "does not hold")
		})
	}
}

func TestAnAddressThatIsRemovedIsLost(t *testing.T) {
	a, b := pair(t)
	a.run("ip address add 10.77.0.3/24 dev eth0")
	moved, peer := netip.MustParseAddr("10.77.0.3"), b.plainSocket("0.0.0.0:7000")
	r := attachRogue(a.serve(), bind(a, "0.0.0.0:7001", nil))
	if v := r.ask(moved, b.IP4); v.MaxSize == 0 {
		t.Fatal(v.Reason)
	}
	a.run("ip address delete 10.77.0.3/24 dev eth0")
	notice, err := ipc.Receive[ipc.Notice](r.control)
	if err != nil || notice != (ipc.Notice{}) {
		t.Fatalf("the client was told %+v: %v", notice, err)
	}
	r.send(moved, b.at(), packet("forged"))
	eventually(t, "the packet is dropped", func() bool { return a.client(7001).Drops != ipc.Drops{} })
	if got, _ := peer.next(10 * time.Millisecond); got != "" {
		t.Errorf("the peer got %q", got)
	}
}

func TestTheSharedMemoryIsSealed(t *testing.T) {
	a, _ := pair(t)
	r := attachRogue(a.serve(), bind(a, "0.0.0.0:7001", nil))
	var stat unix.Stat_t
	if must(t, unix.Fstat(r.file, &stat)); stat.Blocks*512 < stat.Size {
		t.Errorf("%d blocks are allocated for %d bytes", stat.Blocks, stat.Size)
	}
	for _, size := range []int64{0, 2 * stat.Size} {
		if err := unix.Ftruncate(r.file, size); !errors.Is(err, unix.EPERM) {
			t.Errorf("resizing to %d: %v", size, err)
		}
	}
}
