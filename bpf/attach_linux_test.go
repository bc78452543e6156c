package bpf

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/xsk"
)

// holdEnv makes the test binary attach to the given interface until it is killed.
const holdEnv = "BPF_TEST_HOLD_INTERFACE"

func TestMain(m *testing.M) {
	index, err := strconv.Atoi(os.Getenv(holdEnv))
	if err != nil {
		os.Exit(m.Run())
	}
	p, err := Load(1, testMaxFrame)
	if err == nil {
		defer p.Close()
		err = p.Attach(index, Driver)
	}
	fmt.Println(err)
	time.Sleep(time.Minute)
}

// A queue without a socket must lose nothing: its packets reach the UDP socket.
func TestUnboundQueuePassesToTheKernel(t *testing.T) {
	const queues, unbound, flows = 4, 1, 100
	inBothModes(t, func(t *testing.T, mode Mode) {
		a, b := testlan.Pair(t, testlan.Queues(queues))
		p := mustLoad(t, queues)
		must(t, attach(b, p, mode))
		var sockets []*xsk.Socket
		for queue := range queues {
			if queue != unbound {
				sockets = append(sockets, addSocket(t, b, p, queue))
			}
		}
		for _, addr := range []netip.Addr{b.IP4, b.IP6} {
			to := netip.AddrPortFrom(addr, testPort)
			must(t, p.Steer(to))
			var kernel *net.UDPConn
			b.Do(func() {
				var err error
				kernel, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(to))
				must(t, err)
			})
			t.Cleanup(func() { must(t, kernel.Close()) })
			a.Do(func() {
				for range flows {
					conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
					must(t, err)
					_, err = conn.Write(packet(40))
					must(t, errors.Join(err, conn.Close()))
				}
			})

			var passed, redirected int
			frames, buf := make([][]byte, flows), make([]byte, 64)
			for deadline := time.Now().Add(10 * time.Second); passed+redirected < flows && time.Now().Before(deadline); {
				for _, s := range sockets {
					redirected += s.Receive(frames)
				}
				must(t, kernel.SetReadDeadline(time.Now().Add(5*time.Millisecond)))
				if _, err := kernel.Read(buf); err == nil {
					passed++
				}
			}
			// In generic mode veth may present every frame on queue 0.
			if passed+redirected != flows || redirected == 0 || mode == Driver && passed == 0 {
				t.Errorf("%v: of %d packets, %d passed and %d were redirected", addr, flows, passed, redirected)
			}
		}
	})
}

func TestDetachingFreesTheInterfaceForAnotherAttach(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode Mode) {
		a, _ := testlan.Pair(t)
		p := mustLoad(t, 1)
		for range 2 {
			must(t, p.Detach())
			if a.XDPAttached() || p.Detached() {
				t.Fatal("the program is still there, or its interface counts as gone")
			}
			if must(t, attach(a, p, mode)); !a.XDPAttached() {
				t.Fatal("the program is not there")
			}
		}
	})
}

// A child process holds a copy of every descriptor from its fork until its exec.
func TestDetachingDoesNotWaitForACopyOfTheDescriptor(t *testing.T) {
	for name, detach := range map[string]func(*Program) error{"Detach": (*Program).Detach, "Close": (*Program).Close} {
		a, _ := testlan.Pair(t)
		p := mustLoad(t, 1)
		must(t, attach(a, p, Generic))
		info, err := p.link.Info()
		must(t, err)
		held, err := link.NewFromID(info.ID)
		must(t, err)
		if must(t, detach(p)); a.XDPAttached() {
			t.Errorf("the program is still there after %s", name)
		}
		must(t, held.Close())
	}
}

func TestNeverReplacesAnotherProgram(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode Mode) {
		a, _ := testlan.Pair(t)
		first, second := mustLoad(t, 1), mustLoad(t, 1)
		must(t, attach(a, first, mode))
		for _, other := range []Mode{Driver, Generic} {
			if err := attach(a, second, other); !errors.Is(err, ErrOccupied) {
				t.Errorf("a second program in %v mode: %v", other, err)
			}
		}
		if err := attach(a, first, mode); !errors.Is(err, unix.EALREADY) {
			t.Errorf("the same program again: %v", err)
		}
		must(t, first.Close())
		if a.XDPAttached() {
			t.Error("Close left the program attached")
		}
		must(t, attach(a, second, mode))
	})
}

func TestDriverModeDoesNotFallBack(t *testing.T) {
	a, _ := testlan.Pair(t, testlan.MTU(9000))
	p := mustLoad(t, 1)
	if err := attach(a, p, Driver); !errors.Is(err, unix.ERANGE) || a.XDPAttached() {
		t.Fatalf("got %v, attached %v", err, a.XDPAttached())
	}
	must(t, attach(a, p, Generic))
}

func TestKillLeavesNothingAttached(t *testing.T) {
	a, _ := testlan.Pair(t)
	self, err := os.Executable()
	must(t, err)
	child := exec.Command(self)
	child.Env = append(os.Environ(), fmt.Sprint(holdEnv, "=", a.Index))
	out, err := child.StdoutPipe()
	must(t, err)
	a.Start(child)
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "<nil>\n" || !a.XDPAttached() {
		t.Fatalf("the child did not attach: %q", line)
	}
	must(t, child.Process.Kill())
	for deadline := time.Now().Add(10 * time.Second); a.XDPAttached(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the program outlived its process")
		}
	}
}
