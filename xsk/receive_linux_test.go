package xsk

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testlan"
)

func TestFramesAreRecycled(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode link.XDPAttachFlags) {
		const frames = 4
		w := newWire(t, Config{RxFrames: frames, TxFrames: frames}, mode)
		for round := range 300 {
			batch := 1 + round%frames
			for i := range batch {
				queue(t, w.from, numbered(round+i, minFrame+5*round))
			}
			flush(t, w.from)
			for i := range batch {
				expect(t, w.to, numbered(round+i, minFrame+5*round))
			}
			w.to.Release()
		}
		if tx, rx := stats(t, w.from), stats(t, w.to); tx.TxInvalid+tx.TxDropped+rx.RxInvalid+rx.RxDropped != 0 {
			t.Errorf("sender %+v, receiver %+v", tx, rx)
		}
	})
}

func TestHeldFramesAreNotOverwritten(t *testing.T) {
	w := newWire(t, Config{RxFrames: 2}, link.XDPGenericMode)
	var held [][]byte
	for i := range 2 {
		queue(t, w.from, numbered(i, 64))
		flush(t, w.from)
		held = append(held, expect(t, w.to, numbered(i, 64)))
	}
	queue(t, w.from, numbered(2, 64))
	flush(t, w.from)
	eventually(t, "the third frame is dropped", func() bool { return stats(t, w.to).RxDropped == 1 })
	for i, frame := range held {
		if !bytes.Equal(frame, numbered(i, 64)) || cap(frame) != 64 {
			t.Errorf("held frame %d is %x, with capacity %d", i, frame, cap(frame))
		}
	}
	w.to.Release()
	queue(t, w.from, numbered(3, 64))
	flush(t, w.from)
	expect(t, w.to, numbered(3, 64))
}

func TestBacklogLeavesFramesToTheDriver(t *testing.T) {
	w := newWire(t, Config{RxFrames: 4, RxBacklog: 2}, link.XDPGenericMode)
	for i := range 10 {
		queue(t, w.from, numbered(i, 64))
	}
	flush(t, w.from)
	// Had the frames run out, these would count as RxDropped.
	eventually(t, "the excess meets a full ring", func() bool { return stats(t, w.to).RxRingFull == 8 })
	expect(t, w.to, numbered(0, 64))
	expect(t, w.to, numbered(1, 64))

	if err := (Config{Interface: w.a.Index, RxFrames: 2, RxBacklog: 4}).withDefaults().validate(); !errors.Is(err, unix.EINVAL) {
		t.Errorf("a backlog above RxFrames gives %v", err)
	}
}

func TestReceiveRing(t *testing.T) {
	a, _ := testlan.Pair(t)
	a.Do(func() {
		if size, err := ReceiveRing("lo"); size != 0 || err != nil {
			t.Errorf("with no ring, got %d, %v", size, err)
		}
		if _, err := ReceiveRing("absent"); !errors.Is(err, unix.ENODEV) {
			t.Errorf("with no interface, got %v", err)
		}
	})
}

func TestMaxFrameIsExact(t *testing.T) {
	for _, size := range []int{smallFrame, largeFrame} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			w := newWire(t, Config{FrameSize: size}, link.XDPGenericMode, testlan.MTU(9000))
			queue(t, w.from, numbered(0, w.to.MaxFrame()+1))
			queue(t, w.from, numbered(1, w.to.MaxFrame()))
			flush(t, w.from)
			expect(t, w.to, numbered(1, w.to.MaxFrame()))
			if st := stats(t, w.to); st.RxDropped != 1 {
				t.Errorf("%+v, want one frame dropped", st)
			}
		})
	}
}

func TestPendingAndPollFollowTheRing(t *testing.T) {
	w := newWire(t, Config{}, link.XDPGenericMode)
	readable := func() bool {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(w.to.FD()), Events: unix.POLLIN}}, 0)
		return err == nil && n == 1
	}
	queue(t, w.from, numbered(0, 64))
	flush(t, w.from)
	eventually(t, "a frame is pending", w.to.Pending)
	if w.to.Receive(nil) != 0 {
		t.Error("received into no room")
	}
	wakeDriver(w.to.fd) // must consume nothing
	eventually(t, "the socket is readable", readable)
	expect(t, w.to, numbered(0, 64))
	if w.to.Pending() || readable() {
		t.Error("a received frame is still pending")
	}
}

func TestHalvesAreIndependent(t *testing.T) {
	const total = 500
	w := newWire(t, Config{}, link.XDPGenericMode)
	redirect(t, w.a, w.from, link.XDPGenericMode)
	var senders sync.WaitGroup
	defer senders.Wait()
	for _, s := range []*Socket{w.from, w.to} {
		senders.Go(func() {
			for i := range total {
				s.Commit(copy(s.Reserve(), numbered(i, 64)))
				if _, err := s.Flush(); err != nil {
					t.Error(err)
				}
				s.Pending()
				runtime.Gosched()
			}
		})
	}
	for i := range total {
		for _, s := range []*Socket{w.from, w.to} {
			expect(t, s, numbered(i, 64))
			s.Release()
		}
	}
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	w := newWire(t, Config{}, link.XDPGenericMode)
	frame, frames := numbered(0, 64), make([][]byte, 8)
	received := 0
	allocations := testing.AllocsPerRun(1000, func() {
		w.from.Commit(copy(w.from.Reserve(), frame))
		_, _ = w.from.Flush()
		if w.to.Pending() {
			received += w.to.Receive(frames)
		}
		w.to.Release()
	})
	if allocations != 0 || received == 0 {
		t.Errorf("%v allocations a frame, %d frames received", allocations, received)
	}
}
