package xsk

import (
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"
)

var errClosed = fmt.Errorf("xsk: %w", net.ErrClosed)

// Socket is an AF_XDP socket with its own UMEM. Create one with [Open].
//
// It has two independent halves, each for one goroutine at a time: Receive and
// Release; and Reserve, Commit and Flush. The other methods may be called from
// any goroutine, but Close must not overlap a call that uses the socket.
type Socket struct {
	open      atomic.Bool
	fd        int
	zeroCopy  bool
	busyPoll  bool
	frameSize uint64
	umem      []byte   // the receive frames, then the transmit frames
	mappings  [][]byte // the UMEM and the rings
	rx        receiver
	_         cpu.CacheLinePad // the transmit half writes below, perhaps from another core
	tx        transmitter
}

// FD returns the socket's descriptor, for polling and for an XSKMAP, or -1 after
// Close. The Socket still owns it.
func (s *Socket) FD() int {
	if !s.open.Load() {
		return -1
	}
	return s.fd
}

// ZeroCopy reports whether the NIC uses the UMEM directly.
func (s *Socket) ZeroCopy() bool { return s.zeroCopy }

// Removed reports whether the interface has gone, or left its namespace. The socket is
// then of no more use, even if another interface has the same index.
func (s *Socket) Removed() bool { return s.open.Load() && runDriver(s.fd) == unix.ENXIO }

// MaxFrame returns the length of the largest frame that can be received: 1792
// or 3840. The kernel drops longer ones that are redirected to the socket.
func (s *Socket) MaxFrame() int { return int(s.frameSize) - unix.XDP_PACKET_HEADROOM }

// Close closes the socket and unmaps its memory, discarding unsent frames.
// Touching a slice from Receive or Reserve afterwards crashes the program. The
// methods stay safe: they return nothing, or an error that is [net.ErrClosed].
// Closing again does nothing.
func (s *Socket) Close() error {
	if !s.open.Swap(false) {
		return nil
	}
	// A mapped ring holds the socket open just as the descriptor does, and whichever goes
	// last waits for an RCU grace period. Munmap would hold a process-wide lock meanwhile.
	var err error
	for _, mem := range s.mappings {
		err = errors.Join(err, unix.Munmap(mem))
	}
	err = errors.Join(err, unix.Close(s.fd))
	if err != nil {
		return fmt.Errorf("xsk: close: %w", err)
	}
	return nil
}

// frameStart rounds an address down to its frame. Received data starts after
// some headroom, and kernels may use the low bits of a completed address.
func (s *Socket) frameStart(addr uint64) uint64 { return addr &^ (s.frameSize - 1) }
