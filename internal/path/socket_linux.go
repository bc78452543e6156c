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

// socket is the UDP socket, kept out of Go's poller.
type socket struct {
	fd   int
	ipv6 bool
	// local is zero on a wildcard socket, which must ask where each datagram arrived,
	// and say where it is from.
	local netip.Addr
	// anySource is set while a dialled stream has lost its address. The kernel then
	// chooses another, and the peer follows.
	anySource bool
	// capacity is the payload that the receive buffer holds.
	capacity int
	// segments is cleared if UDP_SEGMENT turns out not to work.
	segments               bool
	shortfall4, shortfall6 shortfall
	zones                  zones
	// faulted is set, by sender or receiver, when the error queue needs reading.
	faulted atomic.Bool

	outbox
}

func openSocket(conn *net.UDPConn, bound binding) (*socket, error) {
	s := &socket{ipv6: bound.local.Addr().Is6()}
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
	s.zones.socket = s.fd
	s.configure()
	return s, nil
}

func (s *socket) close() { _ = unix.Close(s.fd) }
