package ipc

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/srcp/srcp/internal/test/testkit"
)

var must = testkit.MustAll

func newRings(t testkit.TB) (d *DaemonRings, c *ClientRings) {
	d, err := NewDaemonRings(SmallSlot)
	must(t, err)
	must(t, d.Share(func(fds ...int) error {
		copies := make([]int, len(fds))
		for i, fd := range fds {
			copies[i], err = unix.Dup(fd)
			must(t, err)
		}
		c, err = OpenClientRings(copies, SmallSlot)
		return err
	}))
	return d, c
}

// The figures are those of docs/daemon-protocol.md. Changing one changes the Version.
func TestTheLayoutIsFixed(t *testing.T) {
	var d Descriptor
	got := [...]uintptr{unsafe.Sizeof(d), unsafe.Offsetof(d.Link), unsafe.Offsetof(d.Length), healthAt, slotsAt, uintptr(memorySize(SmallSlot))}
	if want := [...]uintptr{descriptorSize, 32, 38, 768, 77_824, 77_824 + 3<<20}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPacketsCrossWholeAndInOrder(t *testing.T) {
	d, c := newRings(t)
	defer d.Close()
	defer c.Close()
	hop := Hop{netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("fd00::2"), 3}
	rapid.Check(t, func(t *rapid.T) {
		for _, way := range []struct{ from, to *Rings }{{&c.Rings, &d.Rings}, {&d.Rings, &c.Rings}} {
			sizes := rapid.SliceOfN(rapid.IntRange(0, SmallSlot), 0, 100).Draw(t, "sizes")
			for i, size := range sizes {
				if !way.from.Out.Put(Describe(hop, uint16(i)), bytes.Repeat([]byte{byte(i)}, size)) {
					t.Fatal("the ring is full")
				}
			}
			way.from.Announce()
			for i, size := range sizes {
				got, b, ok := way.to.In.Next()
				if !ok || got.Hop() != hop || got.Port != uint16(i) || !bytes.Equal(b, bytes.Repeat([]byte{byte(i)}, size)) {
					t.Fatalf("packet %d came as %+v", i, got)
				}
			}
			way.to.In.Release()
		}
	})
}

func TestBellsRingOnlyOnRequest(t *testing.T) {
	d, c := newRings(t)
	defer d.Close()
	defer c.Close()
	for _, way := range []struct{ from, to *Rings }{{&c.Rings, &d.Rings}, {&d.Rings, &c.Rings}} {
		epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		must(t, err)
		defer unix.Close(epoll)
		must(t, unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, way.to.Bell, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET}))
		rung := func() bool {
			n, _ := unix.EpollWait(epoll, make([]unix.EpollEvent, 1), 0)
			return n == 1
		}
		if !rung() {
			t.Error("polling a doorbell anew gave no event")
		}
		for _, asleep := range []bool{false, true, true, false} {
			way.to.In.SetNeedsWakeup(asleep)
			if way.from.Announce(); rung() != asleep {
				t.Errorf("with the flag %v, the doorbell did the opposite", asleep)
			}
		}
	}
}

func TestAClientRefusesMemoryThatCouldShrink(t *testing.T) {
	fd, err := unix.MemfdCreate("unsealed", unix.MFD_CLOEXEC)
	must(t, err)
	defer unix.Close(fd)
	must(t, unix.Ftruncate(fd, int64(memorySize(SmallSlot))))
	if _, err := mapMemory(fd, SmallSlot); !errors.Is(err, ErrMalformed) {
		t.Errorf("got %v", err)
	}
}

func TestALongStatusArrivesWhole(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.ListenUnix(Network, &net.UnixAddr{Name: socket})
	must(t, err)
	defer listener.Close()
	sent := Status{Version: strings.Repeat("long ", 100_000)}
	go func() {
		if conn, err := listener.AcceptUnix(); err == nil {
			defer conn.Close()
			_ = Send(conn, Greeting{Versions: []int{Version}})
			_, _ = Receive[Request](conn)
			_ = SendStatus(conn, &sent)
		}
	}()
	if got, err := QueryStatus(t.Context(), socket); err != nil || got.Version != sent.Version {
		t.Errorf("%d bytes of %d arrived: %v", len(got.Version), len(sent.Version), err)
	}
}
