package bpf

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// maxQueues is the most queues that Linux lets an interface have.
const maxQueues = 1 << 16

// accessRemedy explains EACCES. The verifier's rule changed in Linux 6.6, and in the
// stable kernels of September 2023. A security module that forbids BPF says the same.
const accessRemedy = "a kernel from before September 2023 also needs CAP_PERFMON: grant that, or update the kernel; " +
	"on a newer one, see whether SELinux or AppArmor forbids BPF"

// Program is a loaded copy of the XDP program, with its own sockets and steered
// set, for one interface. Create one with [Load]. Its methods may be called
// concurrently, before or after Attach; after Close they return [net.ErrClosed].
//
// Keep it reachable while it is needed: the garbage collector detaches it.
type Program struct {
	mu      sync.Mutex
	objects *steerObjects // nil once closed
	link    link.Link     // nil unless attached
}

// Load loads the program into the kernel, with room for sockets on queues 0 to
// queues-1. It will redirect no frame longer than maxFrame bytes, which should
// be the most that the sockets can receive.
func Load(queues, maxFrame int) (*Program, error) {
	objects, err := load(queues, maxFrame)
	if errors.Is(err, unix.EPERM) {
		// The library's own message blames RLIMIT_MEMLOCK, which these kernels do not apply to BPF.
		return nil, fmt.Errorf("bpf: load XDP program: %w (needs CAP_BPF and CAP_NET_ADMIN)", unix.EPERM)
	}
	if errors.Is(err, unix.EACCES) {
		return nil, fmt.Errorf("bpf: load XDP program: %w (%s)", err, accessRemedy)
	}
	if err != nil {
		return nil, fmt.Errorf("bpf: load XDP program: %w", err)
	}
	return &Program{objects: objects}, nil
}

func load(queues, maxFrame int) (*steerObjects, error) {
	if queues <= 0 || queues > maxQueues {
		return nil, fmt.Errorf("%d queues is not from 1 to %d: %w", queues, maxQueues, unix.EINVAL)
	}
	if maxFrame <= 0 || maxFrame > math.MaxInt32 {
		return nil, fmt.Errorf("frame limit %d is out of range: %w", maxFrame, unix.EINVAL)
	}
	collection, err := loadSteer()
	if err != nil {
		return nil, err
	}
	var specs steerSpecs
	if err := collection.Assign(&specs); err != nil {
		return nil, err
	}
	specs.SrcpSockets.MaxEntries = uint32(queues)
	if err := specs.MaxFrame.Set(uint32(maxFrame)); err != nil {
		return nil, err
	}
	// Leaving out the variable lets its map be closed now, not by the garbage collector.
	var kept struct {
		steerPrograms
		steerMaps
	}
	if err := collection.LoadAndAssign(&kept, nil); err != nil {
		return nil, err
	}
	return &steerObjects{steerPrograms: kept.steerPrograms, steerMaps: kept.steerMaps}, nil
}

// SetSocket sends the steered frames that arrive on a queue to the AF_XDP socket
// fd, in place of any earlier one. The socket must be bound to that queue of the
// program's interface, or the kernel drops them. Closing the socket removes it,
// and its frames pass to the kernel again.
func (p *Program) SetSocket(queue, fd int) error {
	err := p.whileOpen(func() error {
		if queues := int(p.objects.SrcpSockets.MaxEntries()); queue < 0 || queue >= queues {
			return fmt.Errorf("the program was loaded for %d queues: %w", queues, unix.EINVAL)
		}
		if fd < 0 || fd > math.MaxInt32 {
			return unix.EBADF
		}
		return p.objects.SrcpSockets.Put(uint32(queue), uint32(fd))
	})
	if err != nil {
		return fmt.Errorf("bpf: set socket of queue %d: %w", queue, err)
	}
	return nil
}

// Steer starts redirecting the SRCP packets sent to exactly this address and
// port. Wildcards are refused, a zone is ignored, and an IPv4-mapped address
// means IPv4. There is room for 65536 destinations. Steering one twice is the
// same as once.
func (p *Program) Steer(to netip.AddrPort) error {
	err := p.whileOpen(func() error {
		key, err := newDestination(to)
		if err != nil {
			return err
		}
		return p.objects.SrcpSteered.Put(&key, uint8(1))
	})
	if err != nil {
		return fmt.Errorf("bpf: steer %v: %w", to, err)
	}
	return nil
}

// Unsteer undoes [Program.Steer]. It does nothing if to is not steered.
func (p *Program) Unsteer(to netip.AddrPort) error {
	err := p.whileOpen(func() error {
		key, err := newDestination(to)
		if err != nil {
			return err
		}
		return p.objects.SrcpSteered.Delete(&key)
	})
	if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return fmt.Errorf("bpf: unsteer %v: %w", to, err)
	}
	return nil
}

// Close detaches and unloads the program. It leaves the sockets open.
// Closing again does nothing.
func (p *Program) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.objects == nil {
		return nil
	}
	err := errors.Join(p.detachLocked(), p.objects.Close())
	p.objects = nil
	if err != nil {
		return fmt.Errorf("bpf: close: %w", err)
	}
	return nil
}

func (p *Program) whileOpen(do func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.objects == nil {
		return net.ErrClosed
	}
	return do()
}
