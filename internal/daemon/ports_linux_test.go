package daemon_test

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

// firstPort is where tests start to number the ports that they add.
const firstPort = 10000

// dialler is a hand-made client that starts with no port. Its peer is a plain socket.
type dialler struct {
	*rogue
	t    *testing.T
	way  ipc.Hop
	peer plainSocket
}

func newDialler(a, b *node, peer plainSocket) *dialler {
	r := attachRogue(a, socket(a, unix.AF_INET, unix.SOCK_DGRAM))
	if v := r.ask(a.IP4, b.IP4); v.MaxSize == 0 {
		a.t.Fatal(v.Reason)
	}
	return &dialler{r, a.t, r.hop(a.IP4, b.IP4), peer}
}

func servedDialler(t *testing.T) (d *dialler, a, b *node) {
	a, b = pair(t)
	return newDialler(a.serve(), b, b.plainSocket("0.0.0.0:7000")), a, b
}

func (d *dialler) add(fd int) { must(d.t, ipc.Send(d.control, ipc.PortChange{Add: d.way}, fd)) }

func (d *dialler) remove(number uint16) {
	must(d.t, ipc.Send(d.control, ipc.PortChange{Remove: number}))
}

// open adds a new wildcard socket, which is dual-stack if its port is odd.
func (d *dialler) open(number uint16) (fd int) {
	fd = bind(d.node, fmt.Sprint([]string{"0.0.0.0:", "[::]:"}[number%2], number), nil)
	d.add(fd)
	return fd
}

// shut closes a socket, but leaves its descriptor for the test's cleanup.
func (d *dialler) shut(fd int) { must(d.t, unix.Dup3(2, fd, unix.O_CLOEXEC)) }

// sync returns once the daemon has served all earlier messages.
func (d *dialler) sync() { d.ask(netip.IPv4Unspecified(), netip.IPv4Unspecified().Next()) }

func (d *dialler) sendFrom(number uint16, text string) {
	descriptor := ipc.Describe(d.way, port)
	descriptor.LocalPort = number
	d.rings.Out.Put(descriptor, packet(text))
	d.rings.Announce()
}

func (d *dialler) wantSends(number uint16) {
	d.t.Helper()
	d.sendFrom(number, "out")
	if got, from := d.peer.next(testTimeout); got != "out" || from != netip.AddrPortFrom(d.way.Local, number) {
		d.t.Fatalf("from port %d, the peer got %q from %v", number, got, from)
	}
}

func (d *dialler) wantReceives(number uint16) {
	d.t.Helper()
	d.peer.send(netip.AddrPortFrom(d.way.Local, number), "in")
	defer d.rings.In.Release()
	for start := time.Now(); time.Since(start) < testTimeout; time.Sleep(10 * time.Microsecond) {
		if got, b, ok := d.rings.In.Next(); ok {
			if text(b) != "in" || got.LocalPort != number || got.Port != port || got.Hop() != d.way {
				d.t.Fatalf("for port %d, got %q in %+v", number, text(b), got)
			}
			return
		}
	}
	d.t.Fatalf("nothing came for port %d", number)
}

// wantCarried receives first, since sending would steer the port too.
func (d *dialler) wantCarried(number uint16) {
	d.t.Helper()
	d.sync()
	d.wantReceives(number)
	d.wantSends(number)
}

// wantNotCarried checks that the kernel gives the port's packets to owner.
func (d *dialler) wantNotCarried(number uint16, owner int) {
	d.t.Helper()
	d.sync()
	eventually(d.t, "the socket gets its packets", func() bool {
		d.peer.send(netip.AddrPortFrom(d.way.Local, number), "by the kernel")
		n, _, _ := unix.Recvfrom(owner, make([]byte, 100), unix.MSG_DONTWAIT)
		return n > 0
	})
	if stolen := d.received(); len(stolen) > 0 {
		d.t.Errorf("the client read %q", stolen)
	}
	before := d.node.status().Totals.Drops.NotOwner
	d.sendFrom(number, "forged")
	eventually(d.t, "the packet is dropped", func() bool { return d.node.status().Totals.Drops.NotOwner > before })
	if got, _ := d.peer.next(time.Millisecond); got != "" {
		d.t.Errorf("the peer got %q", got)
	}
}

// steered counts the entries in the steering map that the daemon holds.
func (n *node) steered() (entries int) {
	n.t.Helper()
	names, err := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", n.daemon.Process.Pid))
	must(n.t, err)
	for _, name := range names {
		info, _ := os.ReadFile(name) // It may have been closed.
		_, rest, isMap := strings.Cut(string(info), "map_id:")
		if !isMap || !strings.Contains(string(info), "max_entries:\t65536") {
			continue
		}
		var id ebpf.MapID
		_, err := fmt.Sscan(rest, &id)
		must(n.t, err)
		m, err := ebpf.NewMapFromID(id)
		must(n.t, err)
		var key, value []byte
		for all := m.Iterate(); all.Next(&key, &value); {
			entries++
		}
		must(n.t, m.Close())
		return entries
	}
	n.t.Fatal("the daemon has no steering map")
	return 0
}

func (n *node) wantPorts(want int) {
	n.t.Helper()
	added := 0
	for _, c := range n.status().Clients {
		added += c.AddedPorts
	}
	if steered := n.steered(); added != want || steered != want {
		n.t.Fatalf("%d ports are added and %d steered, want %d", added, steered, want)
	}
}

func TestManyPortsShareOneLink(t *testing.T) {
	d, a, _ := servedDialler(t)
	var limit unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	ports := uint16(min(16384, limit.Cur-200))
	for i := range ports {
		d.open(firstPort + i)
	}
	d.sync()
	a.wantPorts(int(ports))
	for i := uint16(0); i < ports; i += 17 {
		d.wantReceives(firstPort + i)
		d.wantSends(firstPort + i)
	}
	if s := a.status(); len(s.Clients) != 1 || s.Clients[0].Port != 0 || s.RefusedPorts > 0 || s.Totals.Drops != (ipc.Drops{}) {
		t.Errorf("the status is %+v", s)
	}
	must(t, d.control.Close())
	eventually(t, "the client has left", func() bool { return len(a.status().Clients) == 0 })
	a.wantPorts(0)
}

func TestTheRequestsPortWorksBesideAddedOnes(t *testing.T) {
	a, b := pair(t)
	own := bind(a, "0.0.0.0:7001", nil)
	r := attachRogue(a.serve(), own)
	d := &dialler{r, t, r.hop(a.IP4, b.IP4), b.plainSocket("0.0.0.0:7000")}
	d.ask(a.IP4, b.IP4)
	d.open(firstPort)
	d.add(own)
	d.remove(7001)
	d.wantCarried(firstPort)
	d.wantCarried(7001)
	d.sendFrom(0, "zero")
	if _, from := d.peer.next(testTimeout); from.Port() != 7001 {
		t.Errorf("port zero stood for %v", from)
	}
}

func TestAPortIsRemovedAndReused(t *testing.T) {
	d, a, _ := servedDialler(t)
	fd := d.open(firstPort)
	d.wantCarried(firstPort)
	d.remove(firstPort)
	d.remove(firstPort)
	d.wantNotCarried(firstPort, fd)
	a.wantPorts(0)

	d.add(fd)
	d.wantCarried(firstPort)
	d.shut(fd)
	d.open(firstPort)
	d.wantCarried(firstPort)
	a.wantPorts(1)
}

func TestAPortWorksOnSeveralHops(t *testing.T) {
	d, a, b := servedDialler(t)
	first, fd := d.way, d.open(firstPort)
	for _, address := range []string{"10.77.0.3", "10.77.0.4"} {
		a.run("ip address add " + address + "/24 dev eth0")
	}
	third := netip.MustParseAddr("10.77.0.4")
	eventually(t, "the hop is granted", func() bool { return d.ask(third, b.IP4).MaxSize > 0 })

	// This hop has no route yet when its Add comes.
	d.way.Local = netip.MustParseAddr("10.77.0.3")
	d.add(fd)
	d.wantCarried(firstPort)
	// This one was granted, and never named in an Add.
	d.way.Local = third
	d.wantSends(firstPort)
	d.wantReceives(firstPort)
	d.way = first
	d.wantCarried(firstPort)

	d.remove(firstPort)
	d.sync()
	a.wantPorts(0)
}

func TestPortsOutlastALinkGoingDown(t *testing.T) {
	d, a, b := servedDialler(t)
	d.open(firstPort)
	d.wantCarried(firstPort)
	a.run("ip link set eth0 down")
	eventually(t, "the hop is refused", func() bool { return d.ask(a.IP4, b.IP4).MaxSize == 0 })
	d.open(firstPort + 1)
	a.run("ip link set eth0 up")
	eventually(t, "the hop is granted", func() bool { return d.ask(a.IP4, b.IP4).MaxSize > 0 })
	d.wantCarried(firstPort)
	d.wantCarried(firstPort + 1)
	a.wantPorts(2)
}

func TestAnAddedPortMustBeOwned(t *testing.T) {
	d, a, b := servedDialler(t)
	d.wantNotCarried(7001, bind(a, "0.0.0.0:7001", nil))

	// The client has this port only at another address.
	d.add(bind(a, "127.0.0.1:7002", nil))
	d.wantNotCarried(7002, bind(a, "10.77.0.1:7002", nil))

	shared := bind(a, "0.0.0.0:7003", with(t, unix.SOL_SOCKET, unix.SO_REUSEPORT))
	d.add(shared)
	d.wantNotCarried(7003, shared)

	d.add(bind(b, "0.0.0.0:7004", nil))
	d.wantNotCarried(7004, bind(a, "0.0.0.0:7004", nil))

	d.add(bind(a, "10.77.0.9:7005", with(t, unix.IPPROTO_IP, unix.IP_FREEBIND)))
	d.add(socket(a, unix.AF_INET, unix.SOCK_DGRAM))
	d.add(socket(a, unix.AF_INET, unix.SOCK_STREAM))
	must(t, ipc.Send(d.control, ipc.PortChange{Add: d.way}))

	fd := d.open(firstPort)
	d.wantCarried(firstPort)
	d.shut(fd)
	time.Sleep(time.Millisecond) // The lease runs out.
	d.wantNotCarried(firstPort, bind(a, fmt.Sprint("0.0.0.0:", firstPort), nil))
	if s := a.status(); s.RefusedPorts != 7 || s.Refused > 0 {
		t.Errorf("the status is %+v", s)
	}
}

// The daemon is frozen while the packets gather, so that it checks their ports together.
func TestEachPortOfABatchIsChecked(t *testing.T) {
	for _, direction := range []string{"sending", "receiving"} {
		t.Run(direction, func(t *testing.T) {
			d, a, _ := servedDialler(t)
			var sockets [48]int
			for i := range sockets {
				sockets[i] = d.open(firstPort + uint16(i))
			}
			d.sync()
			a.signal(syscall.SIGSTOP)
			var want, got []string
			for i := 0; i < len(sockets); i += 3 {
				d.shut(sockets[i])
			}
			time.Sleep(10 * time.Millisecond) // The leases run out.
			for i := range uint16(len(sockets)) {
				if direction == "sending" {
					d.sendFrom(firstPort+i, fmt.Sprint(i))
				} else {
					d.peer.send(netip.AddrPortFrom(a.IP4, firstPort+i), fmt.Sprint(i))
				}
				if i%3 != 0 {
					want = append(want, fmt.Sprint(i))
				}
			}
			a.signal(syscall.SIGCONT)
			eventually(t, "the last packet arrives", func() bool {
				got = append(got, d.received()...)
				if text, _ := d.peer.next(time.Millisecond); text != "" {
					got = append(got, text)
				}
				return len(got) >= len(want)
			})
			if !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestTheLimitOnPorts(t *testing.T) {
	a, b := pair(t)
	a.config.PortsPerUser = 2
	peer := b.plainSocket("0.0.0.0:7000")
	one, two := newDialler(a.serve(), b, peer), newDialler(a, b, peer)
	if one.maxPorts != 2 {
		t.Errorf("the Welcome allows %d ports", one.maxPorts)
	}
	one.open(firstPort)
	one.add(one.open(firstPort + 1))
	one.wantNotCarried(firstPort+2, one.open(firstPort+2))
	fd := two.open(firstPort + 3)
	two.wantNotCarried(firstPort+3, fd)
	a.wantPorts(2)

	one.remove(firstPort)
	one.wantCarried(firstPort + 1)
	two.add(fd)
	two.wantCarried(firstPort + 3)
	a.kill()
	if log := a.daemon.Stderr.(fmt.Stringer).String(); strings.Count(log, "port refused") != 1 || !strings.Contains(log, "--ports-per-user") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestAPortWithoutASocketIsSwept(t *testing.T) {
	d, a, _ := servedDialler(t)
	kept := []uint16{firstPort, firstPort + 1, firstPort + 2}
	d.open(kept[0])
	d.open(kept[1])
	d.add(bind(a, netip.AddrPortFrom(a.IP4, kept[2]).String(), func(fd int) { must(t, unix.BindToDevice(fd, "eth0")) }))
	fd := d.open(firstPort + 3)
	d.sync()
	d.shut(fd)
	eventually(t, "the port has gone", func() bool { return a.client(0).AddedPorts <= len(kept) })
	for _, number := range kept {
		d.wantCarried(number)
	}
	a.wantPorts(len(kept))
}

// More ports pass than any limit allows at once, so a leak in a count would show.
func TestPortChurnLeaksNothing(t *testing.T) {
	d, a, _ := servedDialler(t)
	const rounds = 34000
	before, start := a.holdings(), time.Now()
	var sockets [100]int
	for i := range sockets {
		sockets[i] = d.open(firstPort + uint16(i))
	}
	for i := range rounds {
		d.remove(firstPort + uint16(i%len(sockets)))
		d.add(sockets[i%len(sockets)])
	}
	d.wantCarried(firstPort)
	t.Logf("%.0f ports a second", rounds/time.Since(start).Seconds())
	for i := range sockets {
		d.remove(firstPort + uint16(i))
	}
	d.sync()
	if after := a.holdings(); after != before || a.status().RefusedPorts > 0 {
		t.Errorf("the daemon had %s and has %s, and refused %d ports", before, after, a.status().RefusedPorts)
	}
	a.wantPorts(0)
}
