package udp

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Socket is a UDP socket, kept out of Go's poller. Sending is for one goroutine at a
// time, and so is receiving.
type Socket struct {
	Binding
	Zones Zones

	fd   int
	ipv6 bool
	// source is zero on a wildcard socket, which must ask where each datagram arrived,
	// and say where it is from.
	source netip.Addr
	// capacity is the payload that the receive buffer holds.
	capacity int
	*common
	shortfall4, shortfall6 Shortfall
	// faulted is set, by sender or receiver, when the error queue needs reading.
	faulted atomic.Bool

	// reading keeps Close from freeing the descriptor's number during a receiver's system call.
	reading sync.Mutex
	closed  bool

	// drained counts the bytes read in the Group's drain of that number. Both belong to the receiver.
	drained, drain int

	outbox
}

// common is what a driver's sockets have in common.
type common struct {
	// segments is cleared if UDP_SEGMENT turns out not to work. It orders nothing.
	segments atomic.Bool
	// fullAt is when the present fullPeriod began. It belongs to the sender.
	fullAt time.Time
}

// Open binds a socket to an address as net.ListenPacket does.
func Open(network, address string) (*Socket, error) {
	conn, bound, err := Bind(network, address)
	if err != nil {
		return nil, err
	}
	return adopt(conn, bound)
}

// adopt closes conn.
func adopt(conn *net.UDPConn, bound Binding) (*Socket, error) {
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var copied int
	if failed := raw.Control(func(fd uintptr) { copied, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); failed != nil || err != nil {
		return nil, fmt.Errorf("duplicating the UDP socket: %w", errors.Join(failed, err))
	}
	return newSocket(copied, bound, true), nil
}

// newSocket is as for configure.
func newSocket(fd int, bound Binding, examine bool) *Socket {
	s := &Socket{Binding: bound, common: new(common), fd: fd, ipv6: bound.Local.Addr().Is6()}
	if addr := bound.Local.Addr(); !addr.IsUnspecified() {
		s.source = addr.WithZone("")
	}
	s.Zones.socket = fd
	s.configure(examine)
	return s
}

// Unbound returns a wildcard socket without a port. Unless ipv4 is set, or the host lacks
// IPv6, it is for both versions.
func Unbound(ipv4 bool) (*Socket, error) { return unbound(ipv4, true) }

func unbound(ipv4, examine bool) (*Socket, error) {
	const kind = unix.SOCK_DGRAM | unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
	if !ipv4 {
		if fd, err := unix.Socket(unix.AF_INET6, kind, 0); err == nil {
			dual := unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0) == nil
			return newSocket(fd, Binding{netip.AddrPortFrom(netip.IPv6Unspecified(), 0), dual}, examine), nil
		}
	}
	fd, err := unix.Socket(unix.AF_INET, kind, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	return newSocket(fd, Binding{Local: netip.AddrPortFrom(netip.IPv4Unspecified(), 0)}, examine), nil
}

// Ephemeral is Unbound with a port that the system chooses. It takes a quarter of Open's time,
// and does not find out what the kernel lacks. Resemble must follow.
func Ephemeral(ipv4 bool) (*Socket, error) {
	s, err := unbound(ipv4, false)
	if err != nil {
		return nil, err
	}
	var name unix.Sockaddr
	if err = unix.Bind(s.fd, s.sockaddr(s.Local)); err == nil {
		name, err = unix.Getsockname(s.fd)
	}
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		s.Local = netip.AddrPortFrom(s.Local.Addr(), uint16(name.Port))
	case *unix.SockaddrInet6:
		s.Local = netip.AddrPortFrom(s.Local.Addr(), uint16(name.Port))
	default:
		s.Close()
		return nil, os.NewSyscallError("bind", err)
	}
	return s, nil
}

// Resemble takes over what was found out for another socket, with the same sender, and shares what is yet to be.
func (s *Socket) Resemble(other *Socket) { s.common, s.capacity = other.common, other.capacity }

// NamespaceCookie tells apart network namespaces. It is zero before Linux 5.14.
func (s *Socket) NamespaceCookie() uint64 {
	cookie, _ := unix.GetsockoptUint64(s.fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	return cookie
}

// sockaddr returns addr in the socket's own family, if it can.
func (s *Socket) sockaddr(addr netip.AddrPort) unix.Sockaddr {
	if !s.ipv6 && addr.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}
	}
	return &unix.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port()), ZoneId: uint32(s.Zones.index(addr.Addr().Zone()))}
}

// FD returns the descriptor, which is valid until Close.
func (s *Socket) FD() int { return s.fd }

// Capacity is how many bytes of packets can wait unread.
func (s *Socket) Capacity() int { return s.capacity }

// Segments reports whether the kernel takes a batch of packets as one datagram.
func (s *Socket) Segments() bool { return s.segments.Load() }

// Close drops what is queued. It may overlap receiving, but not sending.
func (s *Socket) Close() {
	s.reading.Lock()
	defer s.reading.Unlock()
	s.closed, s.queued = true, nil
	_ = unix.Close(s.fd)
}
