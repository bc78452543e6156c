package udp

import (
	"errors"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/protocol/packet"
)

// discardPort is what a socket that must receive nothing is connected to. Nothing is sent there.
const discardPort = 9

// OfferName is where a successor will ask for the socket's port.
func (s *Socket) OfferName() (*net.UnixAddr, error) {
	var stat unix.Stat_t
	err := unix.Fstat(s.fd, &stat)
	return offerName(stat.Ino), err
}

// SharePort sets or clears SO_REUSEADDR. Where that fails, so does the next bind.
func (s *Socket) SharePort(share bool) {
	value := 0
	if share {
		value = 1
	}
	_ = s.set(unix.SOL_SOCKET, unix.SO_REUSEADDR, value)
}

// Connected returns a socket that shares its port, and which the kernel prefers to any other
// for the packets between addr. It returns nil if the address or the route has gone.
func Connected(addr packet.Addr) (*Socket, error) {
	if !addr.Local.IsValid() {
		return nil, errors.New("the kernel does not say to which address packets come")
	}
	family := unix.AF_INET
	if addr.Local.Is6() {
		family = unix.AF_INET6
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	s := newSocket(fd, Binding{Local: netip.AddrPortFrom(addr.Local.WithZone(addr.Remote.Addr().Zone()), addr.Port)}, true)
	s.SharePort(true)
	if err = errors.Join(unix.Bind(fd, s.sockaddr(s.Local)), unix.Connect(fd, s.sockaddr(addr.Remote))); err == nil {
		return s, nil
	}
	s.Close()
	if errors.Is(err, unix.EADDRNOTAVAIL) || errors.Is(err, unix.ENETUNREACH) || errors.Is(err, unix.EHOSTUNREACH) {
		err = nil
	}
	return nil, err
}

// StopReceiving connects the socket to any of the host's addresses that will have it. Those
// in inUse are tried if loopback is down. The socket still sends.
func (s *Socket) StopReceiving(inUse []packet.Addr) (err error) {
	own := []netip.Addr{s.Local.Addr()}
	if own[0].IsUnspecified() {
		own = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
		for _, addr := range inUse {
			own = append(own, addr.Local)
		}
	}
	for _, addr := range own {
		if err = unix.Connect(s.fd, s.sockaddr(netip.AddrPortFrom(addr, discardPort))); err == nil {
			break
		}
	}
	return err
}
