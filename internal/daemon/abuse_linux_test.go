package daemon_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// holdings counts the daemon's descriptors and its mappings of shared memory.
func (n *node) holdings() string {
	process := fmt.Sprint("/proc/", n.daemon.Process.Pid)
	fds, err := os.ReadDir(process + "/fd")
	must(n.t, err)
	maps, err := os.ReadFile(process + "/maps")
	must(n.t, err)
	return fmt.Sprintf("%d descriptors and %d rings", len(fds), strings.Count(string(maps), "memfd:srcp"))
}

// scene is a daemon with a bystander, who must stay on the fast path.
type scene struct {
	a, b      *node
	bystander *srcp.Endpoint
	holdings  string
}

func newScene(t *testing.T) *scene {
	s := new(scene)
	s.a, s.b = pair(t)
	s.b.echo(srcp.PathUDP)
	s.bystander = s.a.serve().listen(":0", srcp.PathDaemon)
	awaitFastPath(t, s.bystander, s.b.at())
	s.holdings = s.a.holdings()
	return s
}

// endure repeats abuse while the bystander makes its round trips. A starved one
// would fall back to UDP.
func (s *scene) endure(abuse func()) {
	t := s.a.t
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	var abuser sync.WaitGroup
	defer abuser.Wait()
	defer stop()
	abuser.Go(func() {
		for ctx.Err() == nil {
			abuse()
		}
	})
	const trips = 300
	goal := s.bystander.Stats().Daemon.BytesReceived + trips*1000
	for start := time.Now(); time.Since(start) < 300*time.Millisecond || s.bystander.Stats().Daemon.BytesReceived < goal; {
		if roundTrip(t, s.bystander, s.b.at()); time.Since(start) > testTimeout {
			t.Fatalf("the bystander is starved: %+v", s.bystander.Stats())
		}
	}
}

// wantAllFreed waits until the daemon holds what it did for the bystander alone.
func (s *scene) wantAllFreed() {
	t := s.a.t
	t.Helper()
	eventually(t, "only the bystander is left", func() bool { return len(s.a.status().Clients) == 1 })
	eventually(t, "the daemon is back to "+s.holdings, func() bool { return s.a.holdings() == s.holdings })
	awaitFastPath(t, s.bystander, s.b.at())
}

var roguesAddress = netip.MustParseAddrPort("10.77.0.1:7001")

func TestAbuseHarmsNobodyElse(t *testing.T) {
	sink := netip.MustParseAddrPort("10.77.0.2:9")
	for name, prepare := range map[string]func(*testing.T, *scene, *rogue) (abuse func(), happened func(ipc.ClientStatus) bool){
		"flooding": func(_ *testing.T, _ *scene, r *rogue) (func(), func(ipc.ClientStatus) bool) {
			flood := packet(string(make([]byte, 1400)))
			return func() { r.send(roguesAddress.Addr(), sink, flood) }, func(c ipc.ClientStatus) bool { return c.PacketsSent > ipc.SendSlots }
		},
		"never reading": func(_ *testing.T, s *scene, _ *rogue) (func(), func(ipc.ClientStatus) bool) {
			peer := s.b.plainSocket("0.0.0.0:0")
			return func() { _, _ = peer.WriteToUDPAddrPort(packet("unread"), roguesAddress) }, func(c ipc.ClientStatus) bool { return c.Drops.RingFull > 0 }
		},
		"sending to unknown hosts": func(_ *testing.T, _ *scene, r *rogue) (func(), func(ipc.ClientStatus) bool) {
			to := netip.MustParseAddr("10.100.0.0")
			go r.ignoreNotices()
			return func() {
				to = to.Next()
				r.send(roguesAddress.Addr(), netip.AddrPortFrom(to, 9), packet("lost"))
			}, func(c ipc.ClientStatus) bool { return c.Drops.NoRoute > 0 }
		},
		"scribbling": scribbler,
		"punching holes": func(_ *testing.T, s *scene, r *rogue) (func(), func(ipc.ClientStatus) bool) {
			peer := s.b.plainSocket("0.0.0.0:0")
			return func() {
				_ = unix.Fallocate(r.file, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, math.MaxInt32)
				_, _ = peer.WriteToUDPAddrPort(packet("into a hole"), roguesAddress)
			}, func(c ipc.ClientStatus) bool { return c.PacketsReceived > 0 }
		},
		// A full, blocking eventfd would stop a daemon that wrote to it or read it.
		"jamming the bells": func(t *testing.T, s *scene, r *rogue) (func(), func(ipc.ClientStatus) bool) {
			peer := s.b.plainSocket("0.0.0.0:0")
			r.rings.In.SetNeedsWakeup(true)
			for _, fd := range []int{r.bell, r.rings.Bell} {
				_, _ = unix.Read(fd, make([]byte, 8))
				_, _ = unix.Write(fd, binary.NativeEndian.AppendUint64(nil, math.MaxUint64-1))
				must(t, unix.SetNonblock(fd, false))
			}
			return func() {
				_, _ = peer.WriteToUDPAddrPort(packet("ring"), roguesAddress)
				r.received()
			}, func(c ipc.ClientStatus) bool { return c.PacketsReceived > 1 }
		},
		"asking without end": func(_ *testing.T, _ *scene, r *rogue) (func(), func(ipc.ClientStatus) bool) {
			answers := 0
			return func() {
				if ipc.Send(r.control, r.hop(roguesAddress.Addr(), sink.Addr())) == nil {
					_, _ = ipc.Receive[ipc.Notice](r.control)
					answers++
				}
			}, func(ipc.ClientStatus) bool { return answers > 0 }
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			r := attachRogue(s.a, bind(s.a, roguesAddress.String(), nil))
			r.ask(s.a.IP4, s.b.IP4)
			abuse, happened := prepare(t, s, r)
			eventually(t, "the abuse has its effect", func() bool {
				s.endure(abuse)
				return happened(s.a.client(roguesAddress.Port()))
			})

			// The rogue keeps its mapping and its bells.
			must(t, r.control.Close())
			s.wantAllFreed()
			var stat unix.Stat_t
			if must(t, unix.Fstat(r.file, &stat)); stat.Blocks > 0 {
				t.Errorf("%d blocks of the shared memory are still allocated", stat.Blocks)
			}
		})
	}
}

// scribbler favours the indices and descriptors, and mixes in honest packets, so
// that its damage reaches every check.
func scribbler(t *testing.T, s *scene, r *rogue) (func(), func(ipc.ClientStatus) bool) {
	var stat unix.Stat_t
	must(t, unix.Fstat(r.file, &stat))
	memory, err := unix.Mmap(r.file, 0, int(stat.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	peer, random := s.b.plainSocket("0.0.0.0:0"), rand.New(rand.NewPCG(1, 2))
	go r.ignoreNotices()
	return func() {
			r.send(s.a.IP4, netip.AddrPortFrom(s.b.IP4, 9), packet("honest"))
			for _, reach := range []int{1 << 10, 32 << 10, len(memory)} {
				for range 64 {
					memory[random.IntN(reach)] = byte(random.Uint32())
				}
			}
			_, _ = unix.Write(r.bell, binary.NativeEndian.AppendUint64(nil, 1))
			_, _ = peer.WriteToUDPAddrPort(packet("into the mess"), roguesAddress)
		}, func(c ipc.ClientStatus) bool {
			return c.Drops.NoRoute > 0 && c.Drops.Invalid > 0 && c.PacketsReceived+c.Drops.RingFull > 0
		}
}

func TestNoiseOnTheControlSocket(t *testing.T) {
	s := newScene(t)
	random, udp := rand.New(rand.NewPCG(3, 4)), bind(s.a, roguesAddress.String(), nil)
	samples := []string{`{"version":1,"purpose":"attach"}`, `{"local":"10.77.0.1","remote":"10.77.0.2","link":2}`, `{"local":"fe80::1%eth0"}`, "null", ""}
	s.endure(func() {
		conn, err := net.DialUnix(ipc.Network, nil, &net.UnixAddr{Name: s.a.config.Socket})
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = ipc.Receive[ipc.Greeting](conn)
		for i := range 4 {
			message := []byte(samples[min(i, 1)])
			switch random.IntN(6) {
			case 0:
				message[random.IntN(len(message))] = byte(random.Uint32())
			case 1:
				message = []byte(samples[random.IntN(len(samples))])
			case 2:
				message = []byte(strings.Repeat("[", 64<<10))
			}
			_, _, _ = conn.WriteMsgUnix(message, unix.UnixRights([]int{udp, udp, udp, udp, udp}[:1+random.IntN(5)/4*4]...), nil)
		}
		_, _ = ipc.Receive[ipc.Welcome](conn)
	})
	if s.wantAllFreed(); s.a.status().Refused == 0 {
		t.Error("nothing was refused")
	}
}

// lingering returns a socket whose last close blocks for an hour.
func lingering(n *node) int {
	listener := socket(n, unix.AF_INET, unix.SOCK_STREAM)
	must(n.t, unix.Listen(listener, 1))
	name, err := unix.Getsockname(listener)
	must(n.t, err)
	var fd int
	n.Do(func() { fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0) })
	must(n.t, errors.Join(err, unix.Connect(fd, name), unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1, Linger: 3600})))
	for chunk := make([]byte, 1<<20); err == nil; {
		err = unix.Sendto(fd, chunk, unix.MSG_DONTWAIT, nil)
	}
	return fd
}

func TestLingeringSocketsHoldNothing(t *testing.T) {
	s := newScene(t)
	attached := attachRogue(s.a, bind(s.a, roguesAddress.String(), nil)).control
	requesting, _ := dial(s.a)
	// While it is frozen we close our copies, so that the daemon's are the last. It
	// reads each connection's first message, and leaves the second in the queue.
	s.a.signal(syscall.SIGSTOP)
	for _, conn := range []*net.UnixConn{attached, attached, requesting, requesting} {
		fd := lingering(s.a)
		must(t, errors.Join(ipc.Send(conn, toAttach, fd), unix.Close(fd)))
	}
	s.a.signal(syscall.SIGCONT)
	s.wantAllFreed()
	eventually(t, "every close has returned", func() bool { return !s.a.closing() })
}

// closing reports whether a thread of the daemon is blocked in close(2).
func (n *node) closing() bool {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/syscall", n.daemon.Process.Pid))
	if must(n.t, err); len(threads) == 0 {
		n.t.Fatal("the kernel does not show system calls")
	}
	return slices.ContainsFunc(threads, func(name string) bool {
		call, _ := os.ReadFile(name) // The thread may have ended.
		return strings.HasPrefix(string(call), fmt.Sprint(unix.SYS_CLOSE, " "))
	})
}

func TestAStoppedOrKilledClientHarmsNobodyElse(t *testing.T) {
	s := newScene(t)
	x := startTransfer(s.b, s.a, [2]srcp.Path{srcp.PathUDP, srcp.PathDaemon}, s.a.IP4.String(), math.MaxInt64)
	x.advance()
	must(t, x.cats[1].Process.Signal(syscall.SIGSTOP))
	s.endure(func() { time.Sleep(time.Millisecond) })
	if c := s.a.client(port); c.PID != x.cats[1].Process.Pid || c.UID != nobody {
		t.Errorf("the status shows %+v", c)
	}
	must(t, x.cats[1].Process.Kill())
	s.wantAllFreed()
}

func TestSilentAndUnreadingClientsAreThrownOut(t *testing.T) {
	s := newScene(t)
	dial(s.a)
	r := attachRogue(s.a, bind(s.a, roguesAddress.String(), nil))
	for ipc.Send(r.control, r.hop(s.a.IP4, s.b.IP4)) == nil {
	}
	s.wantAllFreed()
	refusals := fmt.Sprint(s.a.status().Refusals)
	wantText(t, refusals, "no request came")
	wantText(t, refusals, "does not read its control socket")
}

func TestTheLimitsOnClients(t *testing.T) {
	a, b := pair(t)
	a.config.ClientsPerUser, a.config.MaxClients = 2, 3
	a.serve()
	b.echo(srcp.PathUDP)
	first := a.listen(":0", srcp.PathDaemon)
	a.listen(":0", srcp.PathDaemon)
	const overLimit = "user root has reached the limit of 2 clients"
	_, err := a.tryListen(":0", srcp.Config{Path: srcp.PathDaemon})
	wantText(t, fmt.Sprint(err), overLimit)
	waiting := a.listen(":0", srcp.PathAuto)
	awaitUDP(t, waiting, b.at(), overLimit)

	// Another user has a limit of its own, within the daemon's.
	admitted, _ := a.cat(srcp.PathDaemon, "-l", fmt.Sprint(port))
	a.Start(admitted)
	eventually(t, "nobody is attached", func() bool { return a.client(port).UID == nobody })
	refused, stderr := a.cat(srcp.PathDaemon, "-l", "7001")
	if a.Start(refused); refused.Wait() == nil {
		t.Error("a client beyond the limit succeeded")
	}
	wantText(t, stderr.String(), "its limit of 3 clients")

	must(t, first.Close())
	awaitFastPath(t, waiting, b.at())
	for greeting := (ipc.Greeting{}); !strings.Contains(greeting.Refusal, overLimit); {
		_, greeting = dial(a)
	}
}

func TestVersionsMustAgree(t *testing.T) {
	a, b := pair(t)
	_, welcome, _ := request(b.serve(), ipc.Request{Version: ipc.Version + 1, Purpose: ipc.ToAttach}, bind(b, "0.0.0.0:7001", nil))
	wantText(t, welcome.Refusal, "the client speaks protocol version 2 and srcpd 1")

	future, err := net.ListenUnix(ipc.Network, &net.UnixAddr{Name: a.config.Socket})
	must(t, err)
	defer future.Close()
	must(t, os.Chmod(a.config.Socket, 0o666))
	go func() {
		for conn, err := future.AcceptUnix(); err == nil; conn, err = future.AcceptUnix() {
			_ = errors.Join(ipc.Send(conn, ipc.Greeting{Versions: []int{2, 3}}), conn.Close())
		}
	}()
	client, _ := a.cat(srcp.PathAuto, "-l", fmt.Sprint(port))
	stderr := new(testlan.Transcript)
	client.Env, client.Stderr = append(client.Env, "SRCP_LOG=info"), stderr
	a.Start(client)
	a.awaitPort()
	sender, _ := b.cat(srcp.PathUDP, a.IP4.String(), fmt.Sprint(port))
	input, err := sender.StdinPipe()
	must(t, err)
	b.Start(sender)
	eventually(t, "the log names the versions", func() bool {
		return strings.Contains(stderr.String(), `path=udp reason="srcpd refused: it speaks protocol versions [2 3] and this program 1`)
	})
	must(t, errors.Join(input.Close(), sender.Wait(), client.Wait()))
}
