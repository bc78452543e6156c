package xsk

import (
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/ring"
)

// minFrame is an Ethernet header, which drivers assume to be there.
const minFrame = 14

// Flush's usual errors are made once, since a caller may meet them on every call.
var (
	errBadCommit = fmt.Errorf("xsk: Commit needs a reserved frame and a length from %d to FrameSize: %w", minFrame, unix.EINVAL)
	errLinkDown  = fmt.Errorf("xsk: send: %w (bring the interface up)", unix.ENETDOWN)
	errRemoved   = fmt.Errorf("xsk: send: %w (the interface was removed: open a new socket)", unix.ENXIO)
)

// transmitter is the state of the transmit half.
type transmitter struct {
	ring       *ring.Producer[unix.XDPDesc]
	completion *ring.Consumer[uint64]
	kick       func(fd int) unix.Errno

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
// not touch again. They leave at the next [Socket.Flush].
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
	tx.ring.Push(unix.XDPDesc{Addr: tx.reserved, Len: uint32(n)}) // cannot fail: see ringSlack
	tx.hasReserved = false
}

// Flush hands the committed frames to the kernel, and kicks it until it has
// taken them all or takes no more. It never waits, and makes no system call if
// nothing is queued. If pending is true, frames remain: call it again later,
// because nothing else is sure to send them.
//
// A frame that the driver drops, for want of a carrier or of room, is not an
// error but counts in [Stats]. Errors wrap the errno. After ENETDOWN the frames
// stay pending, and can leave once the interface is up. After ENXIO the
// interface is gone, and the socket is of no more use.
func (s *Socket) Flush() (pending bool, err error) {
	if !s.open.Load() {
		return false, errClosed
	}
	s.tx.ring.Publish()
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
	// A useful kick disposes of a frame at least, and the kernel may need one
	// more to release the slots of those it dropped.
	for kicks := backlog + 1; backlog > 0 && kicks > 0; kicks-- {
		if s.zeroCopy && !tx.ring.NeedsWakeup() {
			break // the driver is at work already
		}
		errno := tx.kick(s.fd)
		before := backlog
		backlog = tx.ring.Backlog()
		switch errno {
		case 0, unix.EAGAIN: // neither says whether frames remain
			if backlog == before {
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
