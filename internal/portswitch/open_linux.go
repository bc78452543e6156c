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

// maxQueues sizes the socket map. It is fixed because some drivers add queues as
// the program attaches.
const maxQueues = 1024

var errCopying = errors.New("the driver declined zero-copy mode")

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

// Options are the choices for a Switch.
type Options struct {
	// Modes are tried in order.
	Modes []bpf.Mode
	// BusyPoll is that of xsk.Config.
	BusyPoll time.Duration
	// Trusting takes a reservation's word, which spares two seconds of waiting for a queue.
	Trusting bool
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
	// Attaching first would disturb the owner, and may bounce the link.
	if Reserved(link) && (options.Trusting || firstQueueTaken(link)) {
		return nil, ErrReserved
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
	if s.Mode == bpf.Driver && MayZeroCopy(s.Link) {
		ring, _ := xsk.ReceiveRing(s.Link.Name) // Without it the usual sizes serve.
		// A queue that someone else holds is not worth waiting for twice.
		if err := s.bindFirst(count, zeroCopySizes(count, ring)); err == nil || errors.Is(err, unix.EBUSY) {
			return err
		}
	}
	return s.bindFirst(count, copySizes(s.Link, count))
}

// bindFirst binds every queue with the first of sizes that locked memory allows.
func (s *Switch) bindFirst(count int, sizes []xsk.Config) (err error) {
	for _, config := range sizes {
		if err = s.bindQueues(count, config); err == nil {
			return nil
		}
		s.closeQueues()
		s.Queues = nil
		if !errors.Is(err, unix.ENOBUFS) {
			break
		}
	}
	return err
}

func (s *Switch) bindQueues(count int, config xsk.Config) error {
	config.Interface, config.BusyPoll = s.Link.Index, s.BusyPoll
	s.Frames, s.ZeroCopy = config.RxBacklog, true
	for config.Queue = range count {
		socket, err := xsk.Open(config)
		if err != nil {
			return err
		}
		s.Queues = append(s.Queues, &Queue{socket: socket, owner: s})
		s.ZeroCopy = s.ZeroCopy && socket.ZeroCopy()
		if config.Queue == 0 && !config.ForceCopy && !s.ZeroCopy {
			return errCopying // which needs far less memory
		}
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
	s.unreserve()
}
