// Package udp is the UDP socket, which every endpoint and stream has whatever else
// carries its packets. On Linux it moves them in batches, and never blocks.
package udp

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// Buffer is what each direction asks for: the largest window.
	Buffer = 4 << 20
	// AssumedMTU is Ethernet's, for a route of which nothing is known.
	AssumedMTU = 1500
	// UnprobedSize is the largest packet where the don't-fragment bit cannot be set, so
	// that a probe of any size would succeed, in fragments. It fits IPv6's least MTU.
	UnprobedSize = 1200
)

// PayloadSize is the room for a packet to addr in an IP packet of mtu bytes.
func PayloadSize(addr netip.Addr, mtu int) int {
	const udp, ipv4, ipv6 = 8, 20, 40
	if addr.Is4() {
		return mtu - ipv4 - udp
	}
	return mtu - ipv6 - udp
}

// Binding is the address of a socket.
type Binding struct {
	Local netip.AddrPort
	// dualStack is set on an IPv6 wildcard that also takes IPv4.
	dualStack bool
}

// Bind opens a socket through package net.
func Bind(network, address string) (*net.UDPConn, Binding, error) {
	addr, err := net.ResolveUDPAddr(network, address)
	if err != nil {
		return nil, Binding{}, err
	}
	conn, err := net.ListenUDP(network, addr)
	if err != nil {
		return nil, Binding{}, err
	}
	return conn, bindingOf(conn, network), nil
}

func bindingOf(conn *net.UDPConn, network string) Binding {
	bound, _ := conn.LocalAddr().(*net.UDPAddr)
	local := netip.AddrPortFrom(bound.AddrPort().Addr().Unmap(), bound.AddrPort().Port())
	return Binding{local, local.Addr() == netip.IPv6Unspecified() && network == "udp"}
}

// Canonical returns the form in which a peer's packets will name it, or an error if there
// can be no such peer. zoneName turns an interface's name or number into its name.
func (b *Binding) Canonical(to netip.AddrPort, zoneName func(string) (string, error)) (netip.AddrPort, error) {
	addr := to.Addr().Unmap()
	switch {
	case !addr.IsValid() || to.Port() == 0:
		return to, errors.New("a peer needs an IP address and a port")
	case addr.IsMulticast():
		return to, errors.New("SRCP has no multicast")
	case addr.IsUnspecified():
		// As in package net, this means the local host. It is what a wildcard
		// listener gives as its address.
		addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		if !b.Local.Addr().IsUnspecified() {
			addr = b.Local.Addr()
		} else if !b.dualStack && b.Local.Addr().Is6() {
			addr = netip.IPv6Loopback()
		}
	case !b.dualStack && addr.Is4() != b.Local.Addr().Is4():
		return to, fmt.Errorf("the endpoint is bound to %v, which is of the other IP version", b.Local)
	case addr.Is6() && addr.IsLinkLocalUnicast():
		zone, err := zoneName(addr.Zone())
		if err != nil {
			return to, fmt.Errorf("a link-local address needs its interface, as in fe80::1%%eth0: %w", err)
		}
		addr = addr.WithZone(zone)
	case addr.Zone() != "":
		addr = addr.WithZone("")
	}
	return netip.AddrPortFrom(addr, to.Port()), nil
}

// Unsent describes a packet that our own kernel refused.
func Unsent(to packet.Addr, b []byte, err error) packet.Fault {
	kind := packet.Unsendable
	if slices.ContainsFunc(passingErrors, func(passing error) bool { return errors.Is(err, passing) }) {
		kind = packet.Dropped
	}
	return packet.Fault{Remote: to.Remote, Port: to.Port, Quote: bytes.Clone(b[:wire.HeaderSize]), Err: err, Kind: kind}
}
