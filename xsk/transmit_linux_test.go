package xsk

import (
	"errors"
	"fmt"
	"testing"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testlan"
)

func countKicks(s *Socket) *int {
	var kicks int
	s.tx.kick = func(fd int) unix.Errno { kicks++; return kick(fd) }
	return &kicks
}

func TestOneFlushSendsALargeBatch(t *testing.T) {
	const total, oldKernelBudget = 1000, 32
	inBothModes(t, func(t *testing.T, mode link.XDPAttachFlags) {
		w := newWire(t, Config{TxFrames: 1024}, mode)
		send := func() {
			for i := range total {
				queue(t, w.from, numbered(i, 64))
			}
			flush(t, w.from)
			frames := make([][]byte, total)
			received := 0
			eventually(t, "every frame arrives", func() bool {
				received += w.to.Receive(frames)
				return received == total
			})
			w.to.Release()
			expectFreeFrames(t, w.from, 1024)
		}
		kicks := countKicks(w.from)
		send()
		if unix.SetsockoptInt(w.from.fd, unix.SOL_XDP, unix.XDP_MAX_TX_SKB_BUDGET, oldKernelBudget) != nil {
			return // the kernel has no such option, so that was the small budget
		}
		if *kicks != 1 {
			t.Errorf("%d kicks with the raised budget, want 1", *kicks)
		}
		send()
		if *kicks <= total/oldKernelBudget {
			t.Errorf("only %d kicks with the small budget", *kicks)
		}
	})
}

func TestFlushKicksOnWhileProgressMayBeHidden(t *testing.T) {
	a, _ := testlan.Pair(t)
	s := openOn(t, a, Config{TxFrames: 128})
	for i := range 3*defaultBudget + 1 {
		queue(t, s, numbered(i, 64))
	}
	for budget, want := range map[int]int{defaultBudget: 4, 256: 1} {
		kicks := 0
		s.tx.budget, s.tx.kick = budget, func(int) unix.Errno { kicks++; return unix.EAGAIN }
		if pending, err := s.Flush(); !pending || err != nil || kicks != want {
			t.Errorf("with a budget of %d, Flush = %v, %v after %d kicks, want %d", budget, pending, err, kicks, want)
		}
	}
}

func TestOneFrameCostsOneKickAndIsReused(t *testing.T) {
	w := newWire(t, Config{}, link.XDPGenericMode)
	kicks := countKicks(w.from)
	first := &w.from.Reserve()[0]
	queue(t, w.from, numbered(0, 64))
	flush(t, w.from)
	flush(t, w.from)
	if *kicks != 1 {
		t.Errorf("%d kicks, want 1", *kicks)
	}
	expectFreeFrames(t, w.from, defaultTxFrames)
	if &w.from.Reserve()[0] != first {
		t.Error("the frame just sent is not the next one")
	}
}

func TestReservationSurvivesFlush(t *testing.T) {
	w := newWire(t, Config{TxFrames: 2}, link.XDPGenericMode)
	queue(t, w.from, numbered(0, 64))
	copy(w.from.Reserve(), numbered(1, 64))
	flush(t, w.from)
	if frame := w.from.Reserve(); len(frame) != smallFrame || cap(frame) != smallFrame {
		t.Fatalf("frame has length %d and capacity %d", len(frame), cap(frame))
	}
	w.from.Commit(64)
	queue(t, w.from, numbered(2, 64))
	if w.from.Reserve() != nil {
		t.Error("reserved a third frame of two")
	}
	flush(t, w.from)
	for i := range 3 {
		expect(t, w.to, numbered(i, 64))
	}
}

func TestBadCommitIsReportedOnce(t *testing.T) {
	w := newWire(t, Config{TxFrames: 1}, link.XDPGenericMode)
	for _, n := range []int{64 /* with nothing reserved */, -1, 0, minFrame - 1, smallFrame + 1} {
		w.from.Commit(n)
		if pending, err := w.from.Flush(); pending || !errors.Is(err, unix.EINVAL) {
			t.Errorf("Commit(%d): Flush = %v, %v", n, pending, err)
		}
		flush(t, w.from)
		w.from.Reserve()
	}
	queue(t, w.from, numbered(1, 64))
	flush(t, w.from)
	expect(t, w.to, numbered(1, 64))
}

func TestKickErrnos(t *testing.T) {
	w := newWire(t, Config{}, link.XDPGenericMode)
	for _, c := range []struct {
		errno            unix.Errno
		pending, isError bool
		kicks            int
	}{
		{0, true, false, 1},
		{unix.EAGAIN, true, false, 1},
		{unix.EBUSY, true, false, 2},
		{unix.EINTR, true, false, 2},
		{unix.ENOBUFS, true, true, 1},
		{unix.ENETDOWN, true, true, 1},
		{unix.ENXIO, false, true, 1},
		{unix.EOPNOTSUPP, true, true, 1},
		{unix.EINVAL, true, true, 1},
		{unix.ENOMEM, true, true, 1},
	} {
		t.Run(fmt.Sprintf("%d%s", c.errno, unix.ErrnoName(c.errno)), func(t *testing.T) {
			kicks := 0
			w.from.tx.kick = func(int) unix.Errno { kicks++; return c.errno }
			queue(t, w.from, numbered(int(c.errno), 64))
			pending, err := w.from.Flush()
			if pending != c.pending || kicks != c.kicks || (err != nil) != c.isError || c.isError && !errors.Is(err, c.errno) {
				t.Errorf("Flush = %v, %v after %d kicks, want %+v", pending, err, kicks, c)
			}
			w.from.tx.kick = kick
			flush(t, w.from)
			expect(t, w.to, numbered(int(c.errno), 64))
		})
	}
}

func TestZeroCopyKicksOnlyOnRequest(t *testing.T) {
	a, _ := testlan.Pair(t)
	s := openOn(t, a, Config{})
	// veth has no zero-copy mode, so play the driver's part in the ring's flags.
	s.zeroCopy = true
	var at unix.XDPMmapOffsets
	must(t, getOption(s.fd, unix.XDP_MMAP_OFFSETS, &at))
	// Older kernels map no ring of a bound socket, so borrow the socket's own mapping.
	const txMapping = 3 // after the UMEM, and the fill and RX rings
	flags := s.mappings[txMapping][at.Tx.Flags:][:4]
	asleep := [4]byte(flags)

	kicks := countKicks(s)
	clear(flags)
	queue(t, s, numbered(0, 64))
	if pending, err := s.Flush(); !pending || err != nil || *kicks != 0 {
		t.Errorf("with a busy driver, Flush = %v, %v after %d kicks", pending, err, *kicks)
	}
	s.busyPoll = true
	flush(t, s)
	s.busyPoll = false
	copy(flags, asleep[:])
	queue(t, s, numbered(1, 64))
	flush(t, s)
	if *kicks != 2 {
		t.Errorf("%d kicks, want one for busy polling and one on request", *kicks)
	}
}

func TestZeroCopyKicksForCompletions(t *testing.T) {
	a, _ := testlan.Pair(t)
	s := openOn(t, a, Config{TxFrames: 2})
	s.zeroCopy = true
	// Play a driver that has taken every frame, and completes them when it next runs.
	inFlight, kicks := s.tx.free, 0
	s.tx.free = nil
	s.tx.kick = func(int) unix.Errno { kicks++; s.tx.free = inFlight; return 0 }
	flush(t, s)
	flush(t, s)
	if s.Reserve() == nil || kicks != 1 {
		t.Errorf("%d frames are free after %d kicks", len(s.tx.free), kicks)
	}
}

func TestZeroCopyPadsShortFrames(t *testing.T) {
	w := newWire(t, Config{TxFrames: 1}, link.XDPGenericMode)
	w.from.zeroCopy = true
	for _, n := range []int{minWireFrame + 1, minWireFrame, minWireFrame - 1, minFrame} {
		queue(t, w.from, numbered(0xffff, n))
		flush(t, w.from)
		expect(t, w.to, append(numbered(0xffff, n), make([]byte, max(0, minWireFrame-n))...))
		expectFreeFrames(t, w.from, 1)
	}
}

func TestLinkDownKeepsFrames(t *testing.T) {
	w := newWire(t, Config{}, link.XDPGenericMode)
	w.a.Run("ip", "link", "set", "eth0", "down")
	queue(t, w.from, numbered(1, 64))
	if pending, err := w.from.Flush(); !pending || !errors.Is(err, unix.ENETDOWN) {
		t.Fatalf("Flush = %v, %v", pending, err)
	}
	w.a.Run("ip", "link", "set", "eth0", "up")
	flush(t, w.from)
	expect(t, w.to, numbered(1, 64))
}

func TestNoCarrierDropsAndFreesFrames(t *testing.T) {
	const frames, rounds = 8, 5
	w := newWire(t, Config{TxFrames: frames}, link.XDPGenericMode)
	w.b.Run("ip", "link", "set", "eth0", "down")
	for range rounds {
		for range frames {
			queue(t, w.from, numbered(0, 64))
		}
		flush(t, w.from)
	}
	expectFreeFrames(t, w.from, frames)
	if st := stats(t, w.from); st.TxDropped != frames*rounds {
		t.Errorf("%+v, want %d dropped", st, frames*rounds)
	}
	w.b.Run("ip", "link", "set", "eth0", "up")
	queue(t, w.from, numbered(1, 64))
	flush(t, w.from)
	expect(t, w.to, numbered(1, 64))
}

func TestRemovedInterface(t *testing.T) {
	w := newWire(t, Config{}, link.XDPDriverMode)
	w.a.Run("ip", "link", "set", "eth0", "down")
	if w.from.Removed() {
		t.Error("an interface that is only down counts as removed")
	}
	if w.a.Run("ip", "link", "delete", "eth0"); !w.from.Removed() || !w.to.Removed() {
		t.Error("the interfaces do not count as removed")
	}
	queue(t, w.from, numbered(0, 64))
	if pending, err := w.from.Flush(); pending || !errors.Is(err, unix.ENXIO) {
		t.Errorf("Flush = %v, %v", pending, err)
	}
	if n := w.to.Receive(make([][]byte, 1)); n != 0 {
		t.Errorf("received %d frames", n)
	}
}
