package daemon

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"sync"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Offsets in a netlink message that holds an inet_diag_req_v2. The kernel looks
// up a datagram that arrives, so our own address and port are the "destination".
const (
	diagFamily   = unix.NLMSG_HDRLEN
	diagProtocol = diagFamily + 1
	diagPort     = diagFamily + 10
	diagAddress  = diagFamily + 28
	diagLink     = diagFamily + 44
	diagCookie   = diagFamily + 48
	diagSize     = diagFamily + 56
)

// socketLookup asks the kernel which socket it would give a datagram to. It does
// without package netlink, which allocates and is ten times slower.
type socketLookup struct {
	mu     sync.Mutex
	fd     int
	buffer [256]byte
}

// CheckSocketLookup returns nil if the kernel can tell the daemon who owns a port.
func CheckSocketLookup() error {
	l, err := newSocketLookup()
	if err == nil {
		l.close()
	}
	return err
}

func newSocketLookup() (*socketLookup, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err == nil {
		l := &socketLookup{fd: fd}
		if err = l.test(); err == nil {
			return l, nil
		}
		l.close()
	}
	return nil, fmt.Errorf("asking the kernel who owns a UDP port: %w (needs CONFIG_INET_UDP_DIAG: modprobe udp_diag)", err)
}

// test asks about a socket of our own, since a kernel that lacks the module
// answers that no port has an owner.
func (l *socketLookup) test() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Bind(fd, &unix.SockaddrInet4{}); err != nil {
		return err
	}
	name, _ := unix.Getsockname(fd)
	bound, ok := name.(*unix.SockaddrInet4)
	cookie, _ := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_COOKIE)
	if !ok || !l.owns(socketCookie(cookie), netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(bound.Port)), 0) {
		return unix.EOPNOTSUPP
	}
	return nil
}

// owns reports whether a stranger's datagram for local, arriving on link, would
// reach the socket. It takes about 2 µs.
func (l *socketLookup) owns(socket socketCookie, local netip.AddrPort, link int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	request, native := l.buffer[:diagSize], binary.NativeEndian
	clear(request)
	native.PutUint32(request, diagSize)
	native.PutUint16(request[4:], nl.SOCK_DIAG_BY_FAMILY)
	native.PutUint16(request[6:], unix.NLM_F_REQUEST)
	request[diagFamily], request[diagProtocol] = unix.AF_INET6, unix.IPPROTO_UDP
	addr := local.Addr().As16()
	if copy(request[diagAddress:], addr[:]); local.Addr().Is4() {
		request[diagFamily] = unix.AF_INET
		copy(request[diagAddress:], addr[12:])
	}
	binary.BigEndian.PutUint16(request[diagPort:], local.Port())
	native.PutUint32(request[diagLink:], uint32(link))
	native.PutUint32(request[diagCookie:], uint32(socket))
	native.PutUint32(request[diagCookie+4:], uint32(socket>>32))
	if _, err := unix.Write(l.fd, request); err != nil {
		return false
	}
	// The answer is there when the write returns. It is an error if the kernel
	// finds no socket, or one with another cookie.
	n, _ := unix.Read(l.fd, l.buffer[:])
	return n >= unix.NLMSG_HDRLEN && native.Uint16(l.buffer[4:]) == nl.SOCK_DIAG_BY_FAMILY
}

func (l *socketLookup) close() { _ = unix.Close(l.fd) }
