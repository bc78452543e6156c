package xsk

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/ring"
)

// The kernel frees a closed socket's queue and locked memory in the background,
// usually within tens of milliseconds, so a successor has to wait for both.
const (
	queuePatience  = 2 * time.Second
	memoryPatience = 250 * time.Millisecond // shorter, since a low limit is the likelier cause
	retryInterval  = 2 * time.Millisecond
)

// ringSlack is the number of slots per frame in the rings that we write. The
// kernel may return a frame before it releases the slot that named it, and lags
// so by at most one slot per frame. With two, these rings are never full.
const ringSlack = 2

// Open creates a socket and binds it to a queue, in zero-copy mode if the driver
// offers that and in copy mode otherwise. If the queue is taken, it waits up to
// two seconds for it. Errors wrap the errno, which is EINVAL for a bad Config.
func Open(config Config) (*Socket, error) {
	s, err := open(config.withDefaults())
	if err != nil {
		return nil, fmt.Errorf("xsk: open queue %d of interface %d: %w", config.Queue, config.Interface, err)
	}
	return s, nil
}

func open(c Config) (*Socket, error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	fd, err := newDescriptor()
	if err != nil {
		return nil, err
	}
	s := &Socket{fd: fd, frameSize: uint64(c.FrameSize)}
	s.open.Store(true)
	for _, step := range []func(Config) error{s.registerUMEM, s.createRings, s.dealFrames, s.setBusyPoll, s.bind} {
		if err := step(c); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	s.tx.kick = kick
	s.tx.budget = ringSlack * c.TxFrames
	if unix.SetsockoptInt(fd, unix.SOL_XDP, unix.XDP_MAX_TX_SKB_BUDGET, s.tx.budget) != nil {
		s.tx.budget = defaultBudget
	}
	return s, nil
}

func newDescriptor() (int, error) {
	fd, err := unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	switch {
	case err == nil:
		return fd, nil
	case errors.Is(err, unix.EPERM):
		return -1, fmt.Errorf("create AF_XDP socket: %w (needs CAP_NET_RAW)", err)
	case errors.Is(err, unix.EAFNOSUPPORT):
		return -1, fmt.Errorf("create AF_XDP socket: %w (needs a kernel with CONFIG_XDP_SOCKETS, and a sandbox that allows AF_XDP)", err)
	default:
		return -1, fmt.Errorf("create AF_XDP socket: %w", err)
	}
}

func (s *Socket) registerUMEM(c Config) error {
	umem, err := unix.Mmap(-1, 0, c.umemSize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return fmt.Errorf("allocate %d KiB of UMEM: %w", c.umemSize()>>10, err)
	}
	s.umem = umem
	s.mappings = append(s.mappings, umem)

	err = retryWhile(unix.ENOBUFS, memoryPatience, func() error { return setUMEM(s.fd, umem, c.FrameSize) })
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.ENOBUFS):
		return fmt.Errorf("register UMEM: %w (needs %d KiB more locked memory: raise RLIMIT_MEMLOCK with ulimit -l, or grant CAP_IPC_LOCK)", err, len(umem)>>10)
	default:
		return fmt.Errorf("register UMEM: %w", err)
	}
}

func (s *Socket) createRings(c Config) error {
	var at unix.XDPMmapOffsets
	err := getOption(s.fd, unix.XDP_MMAP_OFFSETS, &at)
	if err != nil {
		return fmt.Errorf("read ring offsets: %w", err)
	}
	fill := ringSpec{unix.XDP_UMEM_FILL_RING, unix.XDP_UMEM_PGOFF_FILL_RING, at.Fr, ringSlack * c.RxFrames, addressSize}
	if s.rx.fill, err = createRing(s, fill, ring.NewProducer[uint64]); err != nil {
		return fmt.Errorf("create fill ring: %w", err)
	}
	rx := ringSpec{unix.XDP_RX_RING, unix.XDP_PGOFF_RX_RING, at.Rx, c.RxBacklog, descriptorSize}
	if s.rx.ring, err = createRing(s, rx, ring.NewConsumer[unix.XDPDesc]); err != nil {
		return fmt.Errorf("create RX ring: %w", err)
	}
	tx := ringSpec{unix.XDP_TX_RING, unix.XDP_PGOFF_TX_RING, at.Tx, ringSlack * c.TxFrames, descriptorSize}
	if s.tx.ring, err = createRing(s, tx, ring.NewProducer[unix.XDPDesc]); err != nil {
		return fmt.Errorf("create TX ring: %w", err)
	}
	completion := ringSpec{unix.XDP_UMEM_COMPLETION_RING, unix.XDP_UMEM_PGOFF_COMPLETION_RING, at.Cr, c.TxFrames, addressSize}
	if s.tx.completion, err = createRing(s, completion, ring.NewConsumer[uint64]); err != nil {
		return fmt.Errorf("create completion ring: %w", err)
	}
	return nil
}

// ringSpec says how to ask the kernel for one of the four rings.
type ringSpec struct {
	option     int
	mmapOffset int64
	offsets    unix.XDPRingOffset
	size       int
	entrySize  int
}

// createRing has the kernel allocate a ring, maps it, and returns our side of it.
func createRing[Side any](s *Socket, spec ringSpec, newSide func([]byte, ring.Layout) (*Side, error)) (*Side, error) {
	if err := unix.SetsockoptInt(s.fd, unix.SOL_XDP, spec.option, spec.size); err != nil {
		return nil, err
	}
	at := spec.offsets
	length := int(at.Desc) + spec.size*spec.entrySize
	mem, err := unix.Mmap(s.fd, spec.mmapOffset, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return nil, err
	}
	s.mappings = append(s.mappings, mem)
	return newSide(mem, ring.Layout{Producer: at.Producer, Consumer: at.Consumer, Flags: at.Flags, Entries: at.Desc, Size: spec.size})
}

// dealFrames gives each half its frames. It comes before bind, when a zero-copy
// driver stocks the NIC from the fill ring.
func (s *Socket) dealFrames(c Config) error {
	for i := range c.RxFrames {
		if !s.rx.fill.Push(uint64(i) * s.frameSize) {
			return errors.New("the new fill ring is not empty")
		}
	}
	s.rx.fill.Publish()
	s.tx.free = make([]uint64, c.TxFrames)
	for i := range s.tx.free {
		s.tx.free[i] = uint64(c.RxFrames+i) * s.frameSize
	}
	return nil
}

func (s *Socket) setBusyPoll(c Config) error {
	if s.busyPoll = c.BusyPoll != 0; !s.busyPoll {
		return nil
	}
	return SetBusyPoll(s.fd, c.BusyPoll)
}

func (s *Socket) bind(c Config) error {
	addr := &unix.SockaddrXDP{Flags: unix.XDP_USE_NEED_WAKEUP, Ifindex: uint32(c.Interface), QueueID: uint32(c.Queue)}
	if c.ForceCopy {
		addr.Flags |= unix.XDP_COPY
	}
	err := retryWhile(unix.EBUSY, queuePatience, func() error { return unix.Bind(s.fd, addr) })
	switch {
	case errors.Is(err, unix.EBUSY):
		return fmt.Errorf("bind: %w (another AF_XDP socket holds the queue: ss --xdp -p lists them)", err)
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf("bind: %w (the queue may not exist: ethtool -l counts them)", err)
	case err != nil:
		return fmt.Errorf("bind: %w", err)
	}
	var options uint32
	if err := getOption(s.fd, unix.XDP_OPTIONS, &options); err != nil {
		return fmt.Errorf("read socket mode: %w", err)
	}
	s.zeroCopy = options&unix.XDP_OPTIONS_ZEROCOPY != 0
	return nil
}

func retryWhile(transient unix.Errno, patience time.Duration, try func() error) error {
	deadline := time.Now().Add(patience)
	for {
		err := try()
		if !errors.Is(err, transient) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(retryInterval)
	}
}
