package xsk

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The kernel wants a power of two from 2048 to the page size, and the
	// smallest page is 4096.
	smallFrame = 2048
	largeFrame = 4096

	// Receive frames must absorb a burst while the reader is away; transmit
	// frames come back within the kick, or soon after.
	defaultRxFrames = 2048
	defaultTxFrames = 512

	// maxFrames keeps the UMEM's size within an int on 32-bit machines.
	maxFrames = 1 << 17
)

// Config describes a socket. Only Interface is required.
type Config struct {
	Interface int // index of the interface, in the calling thread's network namespace
	Queue     int // queue of that interface, from 0

	// FrameSize is 2048 (the default) or 4096. The kernel reserves 256 bytes of
	// each received frame: see [Socket.MaxFrame]. Prefer 4096 for zero-copy: some
	// cards round the rest down to whole KiB, and drop what is longer.
	FrameSize int

	// RxFrames and TxFrames are the numbers of frames for each direction: powers
	// of two up to 131072, by default 2048 and 512.
	RxFrames, TxFrames int

	// RxBacklog is how many frames may wait for Receive: a power of two up to
	// RxFrames, which is the default. In zero-copy mode the card receives all of
	// the queue's traffic, the kernel's too, into the other frames. Leave it as
	// many as [ReceiveRing] says.
	RxBacklog int

	// ForceCopy declines zero-copy mode. Set it when the XDP program is attached
	// in generic mode, which cannot feed a zero-copy socket.
	ForceCopy bool

	// BusyPoll, unless zero, makes a Receive that finds nothing run the driver's
	// receive loop: see [SetBusyPoll].
	BusyPoll time.Duration
}

func (c Config) withDefaults() Config {
	c.FrameSize = cmp.Or(c.FrameSize, smallFrame)
	c.RxFrames = cmp.Or(c.RxFrames, defaultRxFrames)
	c.RxBacklog = cmp.Or(c.RxBacklog, c.RxFrames)
	c.TxFrames = cmp.Or(c.TxFrames, defaultTxFrames)
	return c
}

func (c Config) validate() error {
	switch {
	case c.Interface <= 0 || c.Interface > math.MaxInt32:
		return fmt.Errorf("the Interface must be an interface index: %w", unix.EINVAL)
	case c.Queue < 0 || c.Queue > math.MaxInt32:
		return fmt.Errorf("the Queue is out of range: %w", unix.EINVAL)
	case c.FrameSize != smallFrame && c.FrameSize != largeFrame:
		return fmt.Errorf("FrameSize %d is neither %d nor %d: %w", c.FrameSize, smallFrame, largeFrame, unix.EINVAL)
	case !isFrameCount(c.RxFrames):
		return fmt.Errorf("RxFrames %d is not a power of two up to %d: %w", c.RxFrames, maxFrames, unix.EINVAL)
	case !isFrameCount(c.RxBacklog) || c.RxBacklog > c.RxFrames:
		return fmt.Errorf("RxBacklog %d is not a power of two up to RxFrames: %w", c.RxBacklog, unix.EINVAL)
	case !isFrameCount(c.TxFrames):
		return fmt.Errorf("TxFrames %d is not a power of two up to %d: %w", c.TxFrames, maxFrames, unix.EINVAL)
	}
	return nil
}

func (c Config) umemSize() int { return (c.RxFrames + c.TxFrames) * c.FrameSize }

func isFrameCount(n int) bool { return n > 0 && n <= maxFrames && n&(n-1) == 0 }
