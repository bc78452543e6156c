package srcp

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/srcp/srcp/internal/mux"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// Packet is what Config.Tap is shown: one packet, also where the kernel moves a
// batch of them at once.
type Packet struct {
	// From and To are the two ends. Where the system chooses a wildcard's address
	// and does not say which, it is the one that the route to the peer prefers, or
	// else unspecified.
	From, To netip.AddrPort
	// Data is the UDP payload as on the wire, so encrypted if there is a key. What
	// is received has not been checked, and may be anything. A tap must not change
	// it, or keep it after returning.
	Data []byte
	// Congested is set if the packet arrived with ECN's CE mark.
	Congested bool
}

// tap stands between an engine and its paths, in both directions. Without
// Config.Tap there is none, and so no cost.
type tap struct {
	packet.Network
	mux.Handler
	show func(Packet)
	// bound is our address, which may be a wildcard.
	bound   netip.Addr
	sources sources
}

// bind notes our address.
func (t *tap) bind(config mux.Config, m *mux.Mux) {
	if !config.Dialling {
		t.bound = m.Port().Addr().Addr()
	} else if addr, err := net.ResolveUDPAddr(config.Network, config.Address); err == nil {
		t.bound = addr.AddrPort().Addr().Unmap()
	}
}

// Deliver shows packets before the engine has them, since it decrypts in place.
func (t *tap) Deliver(datagrams []packet.In) {
	for i := range datagrams {
		in := &datagrams[i]
		p := Packet{From: in.Remote, To: t.local(in.Addr), Congested: in.Congested}
		for rest, more := in.Data, true; more; more = len(rest) > 0 {
			p.Data, rest = cutPacket(rest)
			t.show(p)
		}
	}
	t.Handler.Deliver(datagrams)
}

// cutPacket undoes the kernel's batching. What is no packet stays in one piece.
func cutPacket(datagram []byte) (first, rest []byte) {
	var h wire.Header
	if h.Parse(datagram) != nil || h.Length > len(datagram) {
		return datagram, nil
	}
	return datagram[:h.Length], datagram[h.Length:]
}

func (t *tap) Send(to packet.Addr, b []byte) {
	t.showSent(to, b)
	t.Network.Send(to, b)
}

func (t *tap) showSent(to packet.Addr, b []byte) {
	t.show(Packet{From: t.local(to), To: to.Remote, Data: b})
}

func (t *tap) Route(to packet.Addr) (packet.Route, error) {
	route, err := t.Network.Route(to)
	if err != nil {
		return nil, err
	}
	return &tappedRoute{Route: route, tap: t, to: to}, nil
}

// local returns our end of a conversation.
func (t *tap) local(ends packet.Addr) netip.AddrPort {
	switch {
	case ends.Local.IsValid():
		return netip.AddrPortFrom(ends.Local, ends.Port)
	case !t.bound.IsValid(), t.bound.IsUnspecified():
		return netip.AddrPortFrom(t.sources.towards(ends.Remote), ends.Port)
	}
	return netip.AddrPortFrom(t.bound, ends.Port)
}

type tappedRoute struct {
	packet.Route
	tap      *tap
	to       packet.Addr
	reserved []byte
	size     int
}

func (r *tappedRoute) Reserve(lane packet.Lane, size, most int) []byte {
	r.reserved, r.size = r.Route.Reserve(lane, size, most), size
	return r.reserved
}

// Commit shows the packets first: afterwards their memory is the kernel's or srcpd's.
func (r *tappedRoute) Commit() packet.Medium {
	for b := range slices.Chunk(r.reserved, r.size) {
		r.tap.showSent(r.to, b)
	}
	return r.Route.Commit()
}

// sourceLife lets a tap follow a change of route, and forget strangers.
const sourceLife = 2 * time.Second

// sources remembers which of our addresses the system sends from, by peer.
type sources struct {
	mu      sync.Mutex
	byPeer  map[netip.Addr]netip.Addr
	staleAt time.Time
}

func (s *sources) towards(peer netip.AddrPort) netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); now.After(s.staleAt) {
		s.byPeer, s.staleAt = map[netip.Addr]netip.Addr{}, now.Add(sourceLife)
	}
	source, known := s.byPeer[peer.Addr()]
	if !known {
		source = preferredSource(peer)
		s.byPeer[peer.Addr()] = source
	}
	return source
}

// preferredSource asks the system by connecting a socket, which sends nothing.
func preferredSource(peer netip.AddrPort) netip.Addr {
	if conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(peer)); err == nil {
		defer conn.Close()
		if local, ok := conn.LocalAddr().(*net.UDPAddr); ok {
			return local.AddrPort().Addr().Unmap()
		}
	}
	if peer.Addr().Is4() {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}
