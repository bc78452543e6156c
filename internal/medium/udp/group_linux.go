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
	// events belongs to the receiver.
	events [medium.Batch]unix.EpollEvent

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

// Len is the number of sockets.
func (g *Group) Len() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.byFD)
}

// Receive is Socket.Receive for each of some sockets that are ready. If one is set, it is
// enough to find packets, and ICMP errors may wait.
func (g *Group) Receive(h medium.Handler, one bool) (total Receipt) {
	if s := g.only.Load(); s != nil && one {
		return s.Receive(h, one)
	}
	ready := epoll.Ready(g.epoll, g.events[:])
	total.Full = ready == len(g.events)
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
		total.Bytes, total.Full = total.Bytes+r.Bytes, total.Full || r.Full
	}
	return total
}

// Close closes the sockets too. No other call may be in progress or follow.
func (g *Group) Close() {
	for _, s := range g.byFD {
		s.Close()
	}
	_ = unix.Close(g.epoll)
}
