// Package path moves an endpoint's packets: by a UDP socket, which is always
// open, and by AF_XDP where that can be had, in this process or through srcpd. A
// Set is the engine's packet.Network.
//
// A Set has three groups of methods:
//
//   - Sending, the methods of packet.Network and of its Routes, with Watch,
//     Unwatch, Doze, SetAlarm, Publish, OfferPort and BeginDraining. The owner
//     calls these under one lock.
//   - Receiving: Poll and Drain, for one goroutine at a time, without that lock.
//   - Wait, for one goroutine, at any time.
//
// Received packets go to the Handler, from Poll and Drain or from any other
// goroutine that finds them.
package path

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// Mode is the user's choice of path.
type Mode uint8

// The modes. Package srcp documents them.
const (
	Auto Mode = iota
	XDP
	Daemon
	UDP
)

// Config is a Set's settings.
type Config struct {
	// Network and Address are those of net.ListenPacket.
	Network, Address string
	Mode             Mode
	// Interface is empty to choose one from the address or the first peer.
	Interface string
	Attach    portswitch.Attach
	// BusyPoll is zero, or the time for SO_BUSY_POLL.
	BusyPoll time.Duration
	// Daemon is the path of srcpd's socket.
	Daemon string
	// Dialled is set for one stream, which may be among many brief ones.
	Dialled bool
	Logger  *slog.Logger
}

// Handler takes what arrives. It must be safe for concurrent use, may call the
// sending methods, and keeps nothing that it is given.
type Handler interface {
	Deliver(datagrams []packet.In)
	Report(fault *packet.Fault)
}

// Owner calls f under the owner's lock, with the addresses of the open Routes. If the Set
// is about to be closed, it reports false instead.
type Owner func(f func(routes []packet.Addr)) bool

const (
	// socketBuffer is what each direction asks for: the largest window.
	socketBuffer = 4 << 20
	// assumedMTU is Ethernet's, for a route of which nothing is known.
	assumedMTU = 1500
	// unprobedSize is the largest packet where the don't-fragment bit cannot be set, so
	// that a probe of any size would succeed, in fragments. It fits IPv6's least MTU.
	unprobedSize = 1200

	udpRequested = "UDP was asked for"
)

// payloadSize is the room for a packet to addr in an IP packet of mtu bytes.
func payloadSize(addr netip.Addr, mtu int) int {
	const udp, ipv4, ipv6 = 8, 20, 40
	if addr.Is4() {
		return mtu - ipv4 - udp
	}
	return mtu - ipv6 - udp
}

// binding is the address of a Set's socket.
type binding struct {
	local netip.AddrPort
	// dualStack is set on an IPv6 wildcard that also takes IPv4.
	dualStack bool
}

func listen(config Config) (*net.UDPConn, binding, error) {
	addr, err := net.ResolveUDPAddr(config.Network, config.Address)
	if err != nil {
		return nil, binding{}, err
	}
	conn, err := net.ListenUDP(config.Network, addr)
	if err != nil {
		return nil, binding{}, err
	}
	return conn, bindingOf(conn, config), nil
}

func bindingOf(conn *net.UDPConn, config Config) binding {
	bound, _ := conn.LocalAddr().(*net.UDPAddr)
	local := netip.AddrPortFrom(bound.AddrPort().Addr().Unmap(), bound.AddrPort().Port())
	return binding{local, local.Addr() == netip.IPv6Unspecified() && config.Network == "udp"}
}

// LocalAddr returns the address that the socket is bound to.
func (b *binding) LocalAddr() netip.AddrPort { return b.local }

// Canonical returns the form in which a peer's packets will name it, or an error
// if there can be no such peer.
func (s *Set) Canonical(to netip.AddrPort) (netip.AddrPort, error) {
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
		if !s.local.Addr().IsUnspecified() {
			addr = s.local.Addr()
		} else if !s.dualStack && s.local.Addr().Is6() {
			addr = netip.IPv6Loopback()
		}
	case !s.dualStack && addr.Is4() != s.local.Addr().Is4():
		return to, fmt.Errorf("the endpoint is bound to %v, which is of the other IP version", s.local)
	case addr.Is6() && addr.IsLinkLocalUnicast():
		zone, err := s.zoneName(addr.Zone())
		if err != nil {
			return to, fmt.Errorf("a link-local address needs its interface, as in fe80::1%%eth0: %w", err)
		}
		addr = addr.WithZone(zone)
	case addr.Zone() != "":
		addr = addr.WithZone("")
	}
	return netip.AddrPortFrom(addr, to.Port()), nil
}

func logRoute(logger *slog.Logger, peer netip.Addr, info *packet.RouteInfo) {
	logger.Info("srcp path", "peer", peer, "path", info.Medium.String(), "reason", info.Reason)
}

// unsent describes a packet that our own kernel refused.
func unsent(to netip.AddrPort, b []byte, err error) packet.Fault {
	kind := packet.Unsendable
	if slices.ContainsFunc(passingErrors, func(passing error) bool { return errors.Is(err, passing) }) {
		kind = packet.Dropped
	}
	return packet.Fault{Remote: to, Quote: bytes.Clone(b[:wire.HeaderSize]), Err: err, Kind: kind}
}
