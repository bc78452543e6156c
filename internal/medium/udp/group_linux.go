package udp

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/medium/epoll"
)

// Group is sockets that one goroutine at a time receives from. Add and Remove may overlap that.
type Group struct {
	// epoll is readable while any of them is.
	epoll int
	// only is set while there is just one, which can be read without asking epoll. It orders nothing.
	only atomic.Pointer[Socket]
	// These belong to the receiver. drain numbers the calls of BeginDrain, and unvisited is the
	// most sockets that may still hold something from before the last.
	events           [medium.Batch]unix.EpollEvent
	drain, unvisited int

	mu   sync.Mutex
	byFD map[int32]*Socket
}

// NewGroup returns an empty one.
func NewGroup() (*Group, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create", err)
	}
	return &Group{epoll: fd, byFD: map[int32]*Socket{}}, nil
}

// FD is readable while any of the sockets is.
func (g *Group) FD() int { return g.epoll }

// Add gives the Group a socket to close, even if it fails.
func (g *Group) Add(s *Socket) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := unix.EpollCtl(g.epoll, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(s.fd)}); err != nil {
		s.Close()
		return fmt.Errorf("watching a socket: %w", err)
	}
	g.byFD[int32(s.fd)] = s
	g.noteSizeLocked()
	return nil
}

// Remove closes s.
func (g *Group) Remove(s *Socket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	// Closing is not enough while a copy is on its way to srcpd, or in a child that has yet to exec.
	_ = unix.EpollCtl(g.epoll, unix.EPOLL_CTL_DEL, s.fd, nil)
	delete(g.byFD, int32(s.fd))
	s.Close()
	g.noteSizeLocked()
}

func (g *Group) noteSizeLocked() {
	var only *Socket
	if len(g.byFD) == 1 {
		for _, only = range g.byFD {
		}
	}
	g.only.Store(only)
}

// BeginDrain has Drained report false until all that has arrived so far has been received.
func (g *Group) BeginDrain() {
	g.drain++
	g.unvisited = g.size()
}

// Drained is for after a Receive without one.
func (g *Group) Drained() bool { return g.unvisited <= 0 }

func (g *Group) size() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.byFD)
}

// Receive is Socket.Receive for each of some sockets that are ready. If one is set, it is
// enough to find packets, and ICMP errors may wait.
func (g *Group) Receive(h medium.Handler, one bool) (found bool) {
	if s := g.only.Load(); s != nil && one {
		return s.Receive(h, one).Bytes > 0
	}
	ready := epoll.Ready(g.epoll, g.events[:])
	// Epoll reports the ready sockets in turn.
	if g.unvisited -= ready; ready < len(g.events) {
		g.unvisited = 0
	}
	for _, event := range g.events[:ready] {
		g.mu.Lock()
		s := g.byFD[event.Fd]
		g.mu.Unlock()
		if s == nil {
			continue
		}
		if event.Events&unix.EPOLLERR != 0 {
			s.NoteFault()
		}
		r := s.Receive(h, one)
		if found = found || r.Bytes > 0; s.drain != g.drain {
			s.drain, s.drained = g.drain, 0
		}
		// Beyond a buffer's worth, the rest came later. So a flood cannot keep a drain going.
		if s.drained += r.Bytes; r.Full && s.drained < s.capacity {
			g.unvisited = g.size()
		}
	}
	return found
}

// Close closes the sockets too. No other call may be in progress or follow.
func (g *Group) Close() {
	for _, s := range g.byFD {
		s.Close()
	}
	_ = unix.Close(g.epoll)
}
