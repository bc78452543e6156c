package xsk

import (
	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/ring"
)

// receiver is the state of the receive half. The frames that the caller holds
// are the fill ring's entries that are pushed but not yet published.
type receiver struct {
	ring *ring.Consumer[unix.XDPDesc]
	fill *ring.Producer[uint64]
}

// Receive stores up to len(frames) received frames in frames and returns their
// number, without waiting. They are slices of the UMEM, which the caller may
// read and write until [Socket.Release]; further calls to Receive leave them
// valid. While the caller holds all RxFrames, the kernel drops what arrives.
//
// It makes no system call, unless it is to poll busily or a zero-copy driver has
// asked to be woken.
func (s *Socket) Receive(frames [][]byte) int {
	if !s.open.Load() {
		return 0
	}
	n := 0
	for ; n < len(frames); n++ {
		desc, ok := s.rx.ring.Pop()
		if !ok {
			break
		}
		end := desc.Addr + uint64(desc.Len)
		frames[n] = s.umem[desc.Addr:end:end]
		s.rx.fill.Push(s.frameStart(desc.Addr)) // cannot fail: see ringSlack
	}
	switch {
	case n > 0:
		s.rx.ring.Release()
	case s.busyPoll:
		_ = runDriver(s.fd)
	case s.rx.fill.NeedsWakeup():
		wakeDriver(s.fd)
	}
	return n
}

// Release gives every frame that Receive has returned back to the kernel.
func (s *Socket) Release() {
	if !s.open.Load() {
		return
	}
	s.rx.fill.Publish()
	// The caller may sleep next, and a starved driver would never wake it.
	if s.rx.fill.NeedsWakeup() {
		wakeDriver(s.fd)
	}
}

// Pending reports whether frames are waiting for Receive. It costs three atomic
// loads, and any goroutine may call it, even while another is in Receive.
func (s *Socket) Pending() bool {
	return s.open.Load() && s.rx.ring.Pending()
}
