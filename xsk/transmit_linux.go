package xsk

import (
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/ring"
)

// minFrame is an Ethernet header, which drivers assume to be there.
const minFrame = 14

// minWireFrame is the least that Ethernet carries, without its checksum.
const minWireFrame = 60

// defaultBudget is how many frames a kick sends in copy mode, unless that can be raised.
const defaultBudget = 32

// Flush's usual errors are made once, since a caller may meet them on every call.
var (
	errBadCommit = fmt.Errorf("xsk: Commit needs a reserved frame and a length from %d to FrameSize: %w", minFrame, unix.EINVAL)
	errLinkDown  = fmt.Errorf("xsk: send: %w (bring the interface up)", unix.ENETDOWN)
	errRemoved   = fmt.Errorf("xsk: send: %w (the interface was removed, or zero-copy lacks an XDP program)", unix.ENXIO)
)

// transmitter is the state of the transmit half.
type transmitter struct {
	ring       *ring.Producer[unix.XDPDesc]
	completion *ring.Consumer[uint64]
	kick       func(fd int) unix.Errno
	budget     int // the most frames that one kick sends in copy mode

	free        []uint64 // a stack, so that the next frame is the one still in the cache
	reserved    uint64
	hasReserved bool
	badCommit   bool // for the next Flush to report
	dropped     atomic.Uint64
}

// Reserve returns a frame of FrameSize bytes, with arbitrary contents, in which
// to build a packet. It returns the same frame until [Socket.Commit] takes it.
// If all TxFrames are queued or in flight it returns nil: Flush and try later.
func (s *Socket) Reserve() []byte {
	if !s.open.Load() {
		return nil
	}
	tx := &s.tx
	if !tx.hasReserved {
		if len(tx.free) == 0 {
			if s.reap(); len(tx.free) == 0 {
				return nil
			}
		}
		top := len(tx.free) - 1
		tx.reserved, tx.hasReserved, tx.free = tx.free[top], true, tx.free[:top]
	}
	end := tx.reserved + s.frameSize
	return s.umem[tx.reserved:end:end]
}

// Commit queues the first n bytes of the reserved frame, which the caller must
// not touch again. They leave at the next [Socket.Flush]. In zero-copy mode, fewer
// than 60 are padded with zeros.
//
// If no frame is reserved, or n is below 14 or above FrameSize, it queues
// nothing, and the next Flush returns an error that wraps EINVAL.
func (s *Socket) Commit(n int) {
	if !s.open.Load() {
		return
	}
	tx := &s.tx
	// The kernel may skip an invalid descriptor without ever returning its frame.
	if !tx.hasReserved || n < minFrame || uint64(n) > s.frameSize {
		tx.badCommit = true
		return
	}
	// Zero-copy skips the driver's padding, and cards refuse the shortest frames.
	if n < minWireFrame && s.zeroCopy {
		clear(s.umem[tx.reserved:][n:minWireFrame])
		n = minWireFrame
	}
	tx.ring.Push(unix.XDPDesc{Addr: tx.reserved, Len: uint32(n)}) // cannot fail: see ringSlack
	tx.hasReserved = false
}

// Flush hands the committed frames to the kernel, and kicks it until it has
// taken them all or takes no more. It never waits, and makes no system call if
// nothing is queued and a frame is free. If pending is true, frames remain: call
// it again later, because nothing else is sure to send them. That is usual in
// zero-copy mode, where the kick only wakes the driver.
//
// A frame that the driver drops, for want of a carrier or of room, is not an
// error but counts in [Stats]. Errors wrap the errno. After ENETDOWN the frames
// stay pending, and can leave once the interface is up. After ENXIO the
// interface is gone, and the socket is of no more use. A zero-copy driver with no
// XDP program gives either of those, or EINVAL.
func (s *Socket) Flush() (pending bool, err error) {
	if !s.open.Load() {
		return false, errClosed
	}
	s.tx.ring.Publish()
	if s.zeroCopy && len(s.tx.free) == 0 {
		s.askForFrames()
	}
	pending, err = s.drain()
	s.reap()
	if s.tx.badCommit && err == nil {
		s.tx.badCommit = false
		err = errBadCommit
	}
	return pending, err
}

func (s *Socket) drain() (pending bool, err error) {
	tx := &s.tx
	backlog := tx.ring.Backlog()
	unseen := 0 // frames that may have left since the ring last moved
	// A useful kick disposes of a frame at least, and the kernel may need one
	// more to release the slots of those it dropped.
	for kicks := backlog + 1; backlog > 0 && kicks > 0; kicks-- {
		if s.zeroCopy && !s.driverNeedsKick() {
			break // the driver is at work already
		}
		errno := tx.kick(s.fd)
		before := backlog
		backlog = tx.ring.Backlog()
		switch errno {
		case 0, unix.EAGAIN: // neither says whether frames remain
			if backlog != before {
				unseen = 0
				continue
			}
			// Older kernels move the ring only once they have sent all that they saw
			// in it, so a kick that spent its budget looks like one that did nothing.
			if unseen += tx.budget; errno == 0 || s.zeroCopy || unseen >= backlog {
				return true, nil
			}
		case unix.EBUSY: // a frame is gone, though the ring may not show it yet
			tx.dropped.Add(1)
		case unix.EINTR:
		case unix.ENETDOWN:
			return backlog > 0, errLinkDown
		case unix.ENXIO:
			return false, errRemoved
		default:
			return backlog > 0, fmt.Errorf("xsk: send: %w", errno)
		}
	}
	return backlog > 0, nil
}

// driverNeedsKick is for zero-copy mode. With busy polling, a driver that does not
// ask is counting on an interrupt, which is being held back.
func (s *Socket) driverNeedsKick() bool { return s.busyPoll || s.tx.ring.NeedsWakeup() }

// askForFrames kicks a zero-copy driver that holds every frame. It completes them
// only while it runs, and drain does not kick for an empty ring.
func (s *Socket) askForFrames() {
	if s.reap(); len(s.tx.free) == 0 && s.tx.ring.Backlog() == 0 && s.driverNeedsKick() {
		_ = s.tx.kick(s.fd) // No frame is at stake, and the next Flush tries again.
	}
}

// reap takes back the frames that the kernel has finished with.
func (s *Socket) reap() {
	tx := &s.tx
	for {
		addr, ok := tx.completion.Pop()
		if !ok {
			break
		}
		tx.free = append(tx.free, s.frameStart(addr))
	}
	tx.completion.Release()
}
