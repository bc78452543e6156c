package daemon

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// socketCookie identifies a socket until the next boot.
type socketCookie uint64

// passedSocket is what the daemon remembers of a client's UDP socket. It proves
// nothing lasting: the client can close the socket, connect it, bind it to a
// device, or give up an automatic port with connect(AF_UNSPEC).
type passedSocket struct {
	cookie socketCookie
	// bound has port 0 if the socket is not bound.
	bound netip.AddrPort
	// device is the link that it is bound to, or zero.
	device int
}

// inspect refuses, with the reason, the sockets that could not rightly pass a
// socketLookup, and those that share their port.
func (d *Daemon) inspect(fd int) (s passedSocket, err error) {
	option := func(name int) int {
		value, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, name) // Zero for what is no socket.
		return value
	}
	name, _ := unix.Getsockname(fd)
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		s.bound = netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		s.bound = netip.AddrPortFrom(netip.AddrFrom16(name.Addr).Unmap(), uint16(name.Port))
	}
	namespace, _ := ipc.NamespaceOf(fd)
	_, unconnected := unix.Getpeername(fd)
	switch {
	case !s.bound.IsValid() || option(unix.SO_TYPE) != unix.SOCK_DGRAM || option(unix.SO_PROTOCOL) != unix.IPPROTO_UDP:
		return s, errors.New("the descriptor is not a UDP socket")
	case namespace != d.control.namespace:
		return s, errors.New("the socket is from another network namespace")
	case unconnected == nil:
		return s, errors.New("the socket must not be connected")
	case option(unix.SO_REUSEADDR) != 0 || option(unix.SO_REUSEPORT) != 0:
		return s, errors.New("the socket shares its port, through SO_REUSEADDR or SO_REUSEPORT")
	}
	cookie, err := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_COOKIE)
	s.cookie, s.device = socketCookie(cookie), option(unix.SO_BINDTOIFINDEX)
	return s, err
}

// checkAddress refuses a socket's address if the host lacks it. It may ask netlink.
func (d *Daemon) checkAddress(addr netip.Addr) error {
	if !addr.IsUnspecified() && !addr.IsLoopback() {
		if _, err := d.namespace.LinkHolding(addr); errors.Is(err, netinfo.ErrNoLink) {
			return foreignAddress(addr)
		}
	}
	return nil
}

func foreignAddress(addr netip.Addr) error {
	return fmt.Errorf("the socket is bound to %v, which is not an address of this host", addr)
}
