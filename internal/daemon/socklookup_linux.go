package daemon

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"sync"
	"unsafe"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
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
	mu       sync.Mutex
	fd       int
	requests [portswitch.Batch * diagSize]byte
	// Only a reply's header is read, and the kernel discards the rest.
	replies  [portswitch.Batch]unix.NlMsghdr
	vectors  [portswitch.Batch]unix.Iovec
	messages [portswitch.Batch]mmsghdr
}

// mmsghdr is the kernel's struct of that name.
type mmsghdr struct {
	header unix.Msghdr
	_      uint32
}

// socketQuery asks whether a stranger's datagram for local, arriving on link, would
// reach the socket that has the cookie.
type socketQuery struct {
	cookie socketCookie
	local  netip.AddrPort
	link   int
	owned  bool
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
		for i := range l.messages {
			l.vectors[i] = unix.Iovec{Base: (*byte)(unsafe.Pointer(&l.replies[i])), Len: unix.NLMSG_HDRLEN}
			l.messages[i].header = unix.Msghdr{Iov: &l.vectors[i], Iovlen: 1}
		}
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

// owns answers one socketQuery.
func (l *socketLookup) owns(socket socketCookie, local netip.AddrPort, link int) bool {
	query := [1]socketQuery{{cookie: socket, local: local, link: link}}
	l.ask(query[:])
	return query[0].owned
}

// ask answers from one query to a batch of them, in two system calls.
func (l *socketLookup) ask(queries []socketQuery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range queries {
		queries[i].encode(l.requests[i*diagSize:][:diagSize], uint32(i))
	}
	if _, err := unix.Write(l.fd, l.requests[:len(queries)*diagSize]); err != nil {
		return
	}
	// The replies are there when the write returns. One is an error if the kernel
	// finds no socket, or one with another cookie.
	for left := len(queries); left > 0; {
		n, _, errno := unix.Syscall6(unix.SYS_RECVMMSG, uintptr(l.fd), uintptr(unsafe.Pointer(&l.messages)), uintptr(left), 0, 0, 0)
		if errno == unix.ENOBUFS {
			continue // Some were lost. The rest must not be left for the next call.
		} else if errno != 0 {
			return
		}
		for _, reply := range l.replies[:n] {
			if reply.Type == nl.SOCK_DIAG_BY_FAMILY && int(reply.Seq) < len(queries) {
				queries[reply.Seq].owned = true
			}
		}
		left -= int(n)
	}
}

func (q *socketQuery) encode(request []byte, sequence uint32) {
	native := binary.NativeEndian
	clear(request)
	native.PutUint32(request, diagSize)
	native.PutUint16(request[4:], nl.SOCK_DIAG_BY_FAMILY)
	native.PutUint16(request[6:], unix.NLM_F_REQUEST)
	native.PutUint32(request[8:], sequence)
	request[diagFamily], request[diagProtocol] = unix.AF_INET6, unix.IPPROTO_UDP
	addr := q.local.Addr().As16()
	if copy(request[diagAddress:], addr[:]); q.local.Addr().Is4() {
		request[diagFamily] = unix.AF_INET
		copy(request[diagAddress:], addr[12:])
	}
	binary.BigEndian.PutUint16(request[diagPort:], q.local.Port())
	native.PutUint32(request[diagLink:], uint32(q.link))
	native.PutUint32(request[diagCookie:], uint32(q.cookie))
	native.PutUint32(request[diagCookie+4:], uint32(q.cookie>>32))
}

// close makes owns report false from then on.
func (l *socketLookup) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = unix.Close(l.fd)
	l.fd = -1
}
