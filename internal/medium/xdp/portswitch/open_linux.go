package portswitch

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/route/ethtool"
	"github.com/srcp/srcp/internal/route/netinfo"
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
func Open(namespace *netinfo.Namespace, link netinfo.Link, options Options) (*Switch, error) {
	if link.HasXDP {
		return nil, bpf.ErrOccupied
	}
	if err := xsk.Permitted(); err != nil {
		return nil, err
	}
	// Attaching first would disturb the owner, and may bounce the link.
	if Reserved(link) && (options.Trusting || errors.Is(awaitQueue(link, 0), unix.EBUSY)) {
		return nil, ErrReserved
	}
	s := &Switch{Link: link, BusyPoll: options.BusyPoll, MaxFrame: MaxFrame(link), namespace: namespace, ports: map[netip.AddrPort]port{}}
	var err error
	if s.program, err = bpf.Load(maxQueues, s.MaxFrame); err != nil {
		return nil, err
	}
	if err = s.attach(options); err != nil {
		_ = s.Close() // The first failure is the one to tell.
		return nil, err
	}
	return s, nil
}

func (s *Switch) attach(options Options) error {
	card, err := Inspect(s.Link)
	if err != nil {
		return err
	}
	if err := s.chooseMode(card, options.Modes); err != nil {
		return err
	}
	attached, err := ethtool.Read(s.Link.Name, (*ethtool.Device).Channels)
	if err != nil {
		return fmt.Errorf("count queues: %w", err)
	}
	s.lasting = min(card.Receive, attached.Receive)
	s.senders = min(s.lasting, card.Transmit, attached.Transmit)
	return s.openQueues(attached.Receive)
}

// chooseMode attaches the program in the first of modes that works.
func (s *Switch) chooseMode(card Card, modes []bpf.Mode) (err error) {
	for _, s.Mode = range modes {
		if s.Mode == bpf.Driver {
			err = card.DriverModeObstacle()
		}
		if s.Mode != bpf.Driver || err == nil {
			err = s.attachProgram()
		}
		if err == nil || errors.Is(err, bpf.ErrOccupied) {
			break
		}
		s.DriverRefusal = err.Error()
	}
	return err
}

func (s *Switch) attachProgram() error {
	if s.Mode == bpf.Generic {
		if err := s.offloads.save(s.Link, s.namespace); err != nil {
			return err
		}
	}
	return s.program.Attach(s.Link.Index, s.Mode)
}

func (s *Switch) openQueues(count int) error {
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
		// A queue that came with the program goes with it, and after a crash it goes first.
		// virtio-net then keeps using a zero-copy socket's freed memory. It does receive on
		// such a queue, so that gets a socket which copies, and of which the driver knows nothing.
		added := config.Queue >= s.lasting
		if added {
			config.ForceCopy, config.RxFrames, config.TxFrames = true, config.RxBacklog, leastFrames
		}
		socket, err := xsk.Open(config)
		if err != nil {
			return err
		}
		s.Queues = append(s.Queues, &Queue{socket: socket, owner: s})
		s.ZeroCopy = s.ZeroCopy && (added || socket.ZeroCopy())
		if config.Queue == 0 && !config.ForceCopy && !s.ZeroCopy {
			return errCopying // which needs far less memory
		}
		if err := s.program.SetSocket(config.Queue, socket.FD()); err != nil {
			return err
		}
	}
	return nil
}

// closeQueues closes them all at once, because each waits for an RCU grace period.
func (s *Switch) closeQueues() {
	var closing sync.WaitGroup
	for _, q := range s.Queues {
		closing.Go(func() { _ = q.socket.Close() })
	}
	closing.Wait()
}

// leaveZeroCopy returns once the driver has its own buffers back. Detaching turns virtio-net's
// offloads on again, and while it still uses our frames it drops the packets that rely on them.
func (s *Switch) leaveZeroCopy() {
	s.closeQueues()
	var waiting sync.WaitGroup
	for queue := range s.lasting {
		waiting.Go(func() {
			// Failing to wait costs only those few packets.
			_ = s.namespace.Do(func() error { return awaitQueue(s.Link, queue) })
		})
	}
	waiting.Wait()
}

// awaitQueue returns once a socket can be bound to the queue, or with EBUSY after two seconds.
func awaitQueue(link netinfo.Link, queue int) error {
	sizes := copySizes(link, 1)
	smallest := sizes[len(sizes)-1]
	smallest.Interface, smallest.Queue = link.Index, queue
	socket, err := xsk.Open(smallest)
	if err != nil {
		return err
	}
	return socket.Close()
}

// Close detaches, and turns on again the offloads that attaching turned off. Only that
// can fail. No call on a Queue or Sender may be in progress or follow.
func (s *Switch) Close() error {
	if s.ZeroCopy && len(s.Queues) > 0 && !s.Detached() {
		s.leaveZeroCopy()
	}
	_ = s.program.Close()
	err := s.RestoreOffloads()
	s.closeQueues()
	s.unreserve()
	return err
}
