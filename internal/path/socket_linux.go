//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// ect0 marks our packets as understanding ECN.
const ect0 = 0b10

// socket is the UDP socket, kept out of Go's poller.
type socket struct {
	fd   int
	ipv6 bool
	// local is zero on a wildcard socket, which must ask where each datagram arrived,
	// and say where it is from.
	local netip.Addr
	// capacity is the payload that the receive buffer holds.
	capacity int
	// segments is cleared if UDP_SEGMENT turns out not to work.
	segments bool
	zones    *zones
	// faulted is set, by sender or receiver, when the error queue needs reading.
	faulted atomic.Bool

	outbox
}

func openSocket(conn *net.UDPConn, bound binding, zones *zones) (*socket, error) {
	s := &socket{ipv6: bound.local.Addr().Is6(), zones: zones}
	if addr := bound.local.Addr(); !addr.IsUnspecified() {
		s.local = addr.WithZone("")
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	if failed := raw.Control(func(fd uintptr) { s.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); failed != nil || err != nil {
		return nil, fmt.Errorf("duplicating the UDP socket: %w", errors.Join(failed, err))
	}
	if err := s.configure(); err != nil {
		s.close()
		return nil, fmt.Errorf("setting up the UDP socket: %w", err)
	}
	return s, nil
}

func (s *socket) configure() (err error) {
	set := func(level, option, value int) error { return unix.SetsockoptInt(s.fd, level, option, value) }
	// An IPv6 socket needs the IPv4 options too, for its IPv4 peers. PROBE sets
	// the don't-fragment bit and leaves finding the MTU to the engine.
	err = errors.Join(
		set(unix.SOL_SOCKET, unix.SO_BROADCAST, 0),
		set(unix.IPPROTO_IP, unix.IP_RECVERR, 1),
		set(unix.IPPROTO_IP, unix.IP_RECVTOS, 1),
		set(unix.IPPROTO_IP, unix.IP_TOS, ect0),
		set(unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_PROBE))
	if s.ipv6 {
		err = errors.Join(err,
			set(unix.IPPROTO_IPV6, unix.IPV6_RECVERR, 1),
			set(unix.IPPROTO_IPV6, unix.IPV6_RECVTCLASS, 1),
			set(unix.IPPROTO_IPV6, unix.IPV6_TCLASS, ect0),
			set(unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_PROBE))
	}
	if s.ipv6 && !s.local.IsValid() {
		err = errors.Join(err, set(unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1))
	} else if !s.local.IsValid() {
		err = errors.Join(err, set(unix.IPPROTO_IP, unix.IP_PKTINFO, 1))
	}
	if err != nil {
		return err
	}

	// The rest costs only speed where it is missing.
	s.segments = set(unix.IPPROTO_UDP, unix.UDP_SEGMENT, 0) == nil
	_ = set(unix.IPPROTO_UDP, unix.UDP_GRO, 1)
	for _, o := range [...]struct{ forced, capped int }{{unix.SO_RCVBUFFORCE, unix.SO_RCVBUF}, {unix.SO_SNDBUFFORCE, unix.SO_SNDBUF}} {
		if set(unix.SOL_SOCKET, o.forced, socketBuffer) != nil {
			_ = set(unix.SOL_SOCKET, o.capped, socketBuffer)
		}
	}
	size, err := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	// The kernel charges a full Ethernet frame about twice its payload.
	s.capacity = size / 2
	return err
}

func (s *socket) close() { _ = unix.Close(s.fd) }
