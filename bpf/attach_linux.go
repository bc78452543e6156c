package bpf

import (
	"errors"
	"fmt"
	"math"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// ErrOccupied means that the interface, or one stacked on it, already has an XDP program.
var ErrOccupied = errors.New("another XDP program is attached")

// Mode says where the kernel runs the program. The zero Mode is invalid.
type Mode uint8

const (
	// Driver runs it in the NIC's driver, which is faster and allows zero-copy
	// sockets. Not every driver can, and attaching may interrupt the link.
	Driver Mode = iota + 1
	// Generic runs it in the network stack, on any interface. Its sockets must
	// be in copy mode.
	Generic
)

// String returns "driver" or "generic".
func (m Mode) String() string {
	switch m {
	case Driver:
		return "driver"
	case Generic:
		return "generic"
	default:
		return fmt.Sprintf("Mode(%d)", uint8(m))
	}
}

// Attach attaches the program to an interface of the calling thread's network
// namespace, until Detach, Close or the end of the process, however that comes.
//
// It tries only the given mode. It returns EALREADY from a success until
// [Program.Detach]. It never replaces another program, and returns
// [ErrOccupied] if there is one. Errors wrap the errno.
func (p *Program) Attach(ifindex int, mode Mode) error {
	if err := p.whileOpen(func() error { return p.attachLocked(ifindex, mode) }); err != nil {
		return fmt.Errorf("bpf: attach to interface %d in %v mode: %w", ifindex, mode, err)
	}
	return nil
}

func (p *Program) attachLocked(ifindex int, mode Mode) error {
	if p.link != nil {
		return fmt.Errorf("the program is attached already: %w", unix.EALREADY)
	}
	if ifindex <= 0 || ifindex > math.MaxInt32 {
		return unix.ENODEV
	}
	options := link.XDPOptions{Program: p.objects.SrcpSteer, Interface: ifindex}
	switch mode {
	case Driver:
		options.Flags = link.XDPDriverMode
	case Generic:
		options.Flags = link.XDPGenericMode
	default:
		return unix.EINVAL
	}
	attached, err := link.AttachXDP(options)
	switch {
	case err == nil:
		p.link = attached
		return nil
	case errors.Is(err, unix.EBUSY), errors.Is(err, unix.EEXIST): // in this mode, or in the other
		return fmt.Errorf("%w: %w", ErrOccupied, err)
	case mode == Driver && errors.Is(err, unix.EOPNOTSUPP):
		return fmt.Errorf("%w (the driver has no XDP support: use generic mode)", err)
	case mode == Driver && errors.Is(err, unix.ERANGE):
		return fmt.Errorf("%w (the MTU is too large for the driver: lower it or use generic mode)", err)
	default:
		return err
	}
}

// Detach undoes Attach, if that has succeeded. The program keeps its sockets and its
// steered set, and may be attached again.
func (p *Program) Detach() error {
	if err := p.whileOpen(p.detachLocked); err != nil {
		return fmt.Errorf("bpf: detach: %w", err)
	}
	return nil
}

func (p *Program) detachLocked() error {
	attached := p.link
	if p.link = nil; attached == nil {
		return nil
	}
	// Closing alone would wait for any child process that has forked and not yet called exec.
	// It is all that remains to a process that has lost the right to make bpf calls.
	_ = attached.Detach()
	return attached.Close()
}

// Detached reports whether the kernel has undone a successful Attach, as it does
// when the interface is removed or leaves its namespace. Another interface may
// have the same index by now.
func (p *Program) Detached() (detached bool) {
	_ = p.whileOpen(func() error {
		if p.link == nil {
			return nil
		}
		info, err := p.link.Info()
		detached = err == nil && info.XDP() != nil && info.XDP().Ifindex == 0
		return err
	})
	return detached
}
