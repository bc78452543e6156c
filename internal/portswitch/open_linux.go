package portswitch

import (
	"errors"
	"net/netip"
	"time"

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
)

// CheckPrivileges tries all that can be tried without an interface.
func CheckPrivileges() error {
	if err := xsk.Permitted(); err != nil {
		return err
	}
	program, err := bpf.Load(1, smallFrame)
	if err != nil {
		return err
	}
	return program.Close()
}

// LockedMemory returns the bytes that a Switch on link, with so many queues, would
// like to lock, and the least that it can make do with.
func LockedMemory(link netinfo.Link, queues int) (wanted, least int) {
	frameSize := MaxFrame(link) + frameHeadroom
	size := func(frames int) int { return queues * (frames + sendFrames(frames)) * frameSize }
	return size(receiveFrames(queues, frameSize)), size(leastFrames)
}

func receiveFrames(queues, frameSize int) int {
	frames := maxFrames
	for frames > minFrames && queues*frames*frameSize > receiveBytes {
		frames /= 2
	}
	return frames
}

func sendFrames(receiveFrames int) int { return max(receiveFrames/4, leastFrames) }

// Options are the choices for a Switch.
type Options struct {
	// Modes are tried in order.
	Modes []bpf.Mode
	// BusyPoll is that of xsk.Config.
	BusyPoll time.Duration
}

// Open attaches to link, and binds a socket to every receive queue. It takes tens of
// milliseconds, and must run in the link's namespace.
func Open(link netinfo.Link, options Options) (*Switch, error) {
	if link.HasXDP {
		return nil, bpf.ErrOccupied
	}
	if err := xsk.Permitted(); err != nil {
		return nil, err
	}
	s := &Switch{Link: link, BusyPoll: options.BusyPoll, MaxFrame: MaxFrame(link), ports: map[netip.AddrPort]port{}}
	var err error
	if s.program, err = bpf.Load(maxQueues, s.MaxFrame); err != nil {
		return nil, err
	}
	if err = s.attachProgram(options.Modes); err == nil {
		err = s.openQueues()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Switch) attachProgram(modes []bpf.Mode) (err error) {
	for _, s.Mode = range modes {
		if err = s.program.Attach(s.Link.Index, s.Mode); err == nil || errors.Is(err, bpf.ErrOccupied) {
			break
		}
	}
	return err
}

func (s *Switch) openQueues() error {
	count, err := xsk.Queues(s.Link.Name)
	if err != nil {
		return err
	}
	if s.senders, err = xsk.TransmitQueues(s.Link.Name); err != nil {
		return err
	}
	s.senders = min(s.senders, count)
	frameSize := s.MaxFrame + frameHeadroom
	for s.Frames = receiveFrames(count, frameSize); ; s.Frames = max(s.Frames/4, leastFrames) {
		err = s.bindQueues(count, xsk.Config{
			Interface: s.Link.Index, FrameSize: frameSize, BusyPoll: s.BusyPoll,
			RxFrames: s.Frames, TxFrames: sendFrames(s.Frames), ForceCopy: s.Mode == bpf.Generic,
		})
		if !errors.Is(err, unix.ENOBUFS) || s.Frames == leastFrames {
			return err
		}
		s.closeQueues()
		s.Queues = nil
	}
}

func (s *Switch) bindQueues(count int, config xsk.Config) error {
	s.ZeroCopy = true
	for config.Queue = range count {
		socket, err := xsk.Open(config)
		if err != nil {
			return err
		}
		s.Queues = append(s.Queues, &Queue{socket: socket, owner: s})
		s.ZeroCopy = s.ZeroCopy && socket.ZeroCopy()
		if err := s.program.SetSocket(config.Queue, socket.FD()); err != nil {
			return err
		}
	}
	return nil
}

func (s *Switch) closeQueues() {
	for _, q := range s.Queues {
		_ = q.socket.Close()
	}
}

// Close detaches. No call on a Queue or Sender may be in progress or follow.
func (s *Switch) Close() {
	_ = s.program.Close()
	s.closeQueues()
}
