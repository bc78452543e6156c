//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/protocol/packet"
)

// connectedSockets receive for the streams of a Set that has handed its port over.
type connectedSockets struct {
	// epoll is readable while any of them is.
	epoll int
	// events belongs to the receiver.
	events [64]unix.EpollEvent

	mu     sync.Mutex
	byAddr map[packet.Addr]*connectedSocket
	byFD   map[int32]*connectedSocket
	// released are for the receiver to close, because until then it may be reading them.
	released []*connectedSocket
}

type connectedSocket struct {
	socket
	routes int
}

func newConnectedSockets() (*connectedSockets, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return &connectedSockets{epoll: epoll, byAddr: map[packet.Addr]*connectedSocket{}, byFD: map[int32]*connectedSocket{}}, nil
}

// acquire opens a socket between addr.Local at port and addr.Remote, unless there is one.
func (c *connectedSockets) acquire(addr packet.Addr, port uint16) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.byAddr[addr]; s != nil {
		s.routes++
		return nil
	}
	if !addr.Local.IsValid() {
		return errors.New("the kernel does not say to which address packets come")
	}
	s, family := &connectedSocket{socket{ipv6: addr.Local.Is6(), local: addr.Local}, 1}, unix.AF_INET
	if s.ipv6 {
		family = unix.AF_INET6
	}
	if s.fd, err = unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0); err != nil {
		return err
	}
	s.zones.socket = s.fd
	s.configure()
	err = errors.Join(
		s.set(unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.Bind(s.fd, s.sockaddr(netip.AddrPortFrom(addr.Local.WithZone(addr.Remote.Addr().Zone()), port))),
		unix.Connect(s.fd, s.sockaddr(addr.Remote)),
		unix.EpollCtl(c.epoll, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(s.fd)}),
	)
	if err != nil {
		s.close()
		// A stream that has lost its address or its route must not keep the port from a successor.
		if errors.Is(err, unix.EADDRNOTAVAIL) || errors.Is(err, unix.ENETUNREACH) || errors.Is(err, unix.EHOSTUNREACH) {
			return nil
		}
		return err
	}
	c.byAddr[addr], c.byFD[int32(s.fd)] = s, s
	return nil
}

func (c *connectedSockets) release(addr packet.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.byAddr[addr]; s != nil {
		if s.routes--; s.routes == 0 {
			delete(c.byAddr, addr)
			c.released = append(c.released, s)
		}
	}
}

// receive reads once from each of some sockets that are ready, and returns their number.
func (c *connectedSockets) receive(h Handler) int {
	ready, _ := unix.EpollWait(c.epoll, c.events[:], 0) // It cannot fail without waiting.
	for _, event := range c.events[:max(0, ready)] {
		c.mu.Lock()
		s := c.byFD[event.Fd]
		c.mu.Unlock()
		if s == nil {
			continue
		}
		if s.receive(h, false); event.Events&unix.EPOLLERR != 0 {
			s.readFaults(h)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.released {
		delete(c.byFD, int32(s.fd))
		s.close()
	}
	c.released = nil
	return ready
}

func (c *connectedSockets) close() {
	for _, s := range c.byFD {
		s.close()
	}
	_ = unix.Close(c.epoll)
}

// sockaddr returns addr in the socket's own family, if it can.
func (s *socket) sockaddr(addr netip.AddrPort) unix.Sockaddr {
	if !s.ipv6 && addr.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}
	}
	return &unix.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port()), ZoneId: uint32(s.zones.index(addr.Addr().Zone()))}
}
