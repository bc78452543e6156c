//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/netinfo"
	"github.com/srcp/srcp/xsk"
)

const (
	// maxQueues sizes the socket map. It is fixed because some drivers add queues
	// as the program attaches.
	maxQueues = 1024
	// receiveBytes is the memory for received frames, over all queues, and
	// minFrames to maxFrames what each queue gets of it. A queue with fewer than
	// minFrames is tried only if locked memory is short, down to leastFrames.
	receiveBytes         = 16 << 20
	minFrames, maxFrames = 512, 2048
	leastFrames          = 64
	// Sizes of a UMEM frame, and what the kernel keeps of each.
	smallFrame, largeFrame, frameHeadroom = 2048, 4096, 256
	ethernetHeader                        = 14
)

// attachModes are the modes to try, in order.
type attachModes []bpf.Mode

func (c *Config) attachModes(link netinfo.Link) attachModes {
	switch {
	case c.Attach == AttachDriver:
		return attachModes{bpf.Driver}
	case c.Attach == AttachGeneric,
		// Driver mode gains nothing on veth, and takes the peer's offloads away.
		link.Kind == "veth",
		// It can also bounce a physical link, which nobody asked for.
		c.Mode == Auto && c.Interface == "":
		return attachModes{bpf.Generic}
	}
	return attachModes{bpf.Driver, bpf.Generic}
}

// checkPrivileges tries all that can be tried without an interface.
func checkPrivileges() error {
	if err := xsk.Permitted(); err != nil {
		return err
	}
	program, err := bpf.Load(1, smallFrame)
	if err != nil {
		return err
	}
	return program.Close()
}

// openAttachment must run in the link's namespace.
func openAttachment(link netinfo.Link, modes attachModes) (*attachment, error) {
	if err := xsk.Permitted(); err != nil {
		return nil, err
	}
	frameSize := smallFrame
	if link.MTU+ethernetHeader > smallFrame-frameHeadroom {
		frameSize = largeFrame
	}
	a := &attachment{link: link, maxFrame: frameSize - frameHeadroom, ports: portTable{}, stopped: make(chan struct{})}
	var err error
	if a.program, err = bpf.Load(maxQueues, a.maxFrame); err != nil {
		return nil, err
	}
	if err = a.attachProgram(modes); err == nil {
		err = a.openQueues(frameSize)
	}
	if err == nil {
		fds := make([]int, len(a.queues))
		for i, q := range a.queues {
			fds[i] = q.FD()
		}
		a.poller, err = newPoller(fds...)
	}
	if err != nil {
		a.closeQueues()
		_ = a.program.Close()
		return nil, err
	}
	a.poller.arm()
	go a.watch()
	return a, nil
}

func (a *attachment) attachProgram(modes attachModes) (err error) {
	for _, a.mode = range modes {
		if err = a.program.Attach(a.link.Index, a.mode); err == nil || errors.Is(err, bpf.ErrOccupied) {
			break
		}
	}
	return err
}

// openQueues binds a socket to every receive queue.
func (a *attachment) openQueues(frameSize int) error {
	count, err := xsk.Queues(a.link.Name)
	if err != nil {
		return err
	}
	if a.senders, err = xsk.TransmitQueues(a.link.Name); err != nil {
		return err
	}
	a.senders = min(a.senders, count)
	frames := maxFrames
	for frames > minFrames && count*frames*frameSize > receiveBytes {
		frames /= 2
	}
	for {
		err = a.bindQueues(count, xsk.Config{
			Interface: a.link.Index, FrameSize: frameSize,
			RxFrames: frames, TxFrames: max(frames/4, leastFrames), ForceCopy: a.mode == bpf.Generic,
		})
		if !errors.Is(err, unix.ENOBUFS) || frames == leastFrames {
			a.frames = frames
			return err
		}
		a.closeQueues()
		frames = max(frames/4, leastFrames)
	}
}

func (a *attachment) bindQueues(count int, config xsk.Config) error {
	for config.Queue = range count {
		socket, err := xsk.Open(config)
		if err != nil {
			return err
		}
		a.queues = append(a.queues, &queue{Socket: socket})
		if err := a.program.SetSocket(config.Queue, socket.FD()); err != nil {
			return err
		}
	}
	return nil
}

func (a *attachment) closeQueues() {
	for _, q := range a.queues {
		_ = q.Close()
	}
	a.queues = nil
}

// close needs every port to have left.
func (a *attachment) close() {
	_ = a.program.Close()
	a.poller.close()
	<-a.stopped
	a.closeQueues()
}

func (a *attachment) zeroCopy() bool {
	return !slices.ContainsFunc(a.queues, func(q *queue) bool { return !q.ZeroCopy() })
}

func (a *attachment) String() string {
	copying := "copying"
	if a.zeroCopy() {
		copying = "zero-copy"
	}
	return fmt.Sprintf("AF_XDP on %s (%v mode, %s, queues: %d)", a.link.Name, a.mode, copying, len(a.queues))
}
