package udp

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// ect0 marks our packets as understanding ECN.
	ect0 = 0b10
	// defaultBuffer is Linux's usual receive buffer, for a kernel that will not tell its own.
	defaultBuffer = 208 << 10
)

// ipOptions are the socket options of one IP version.
type ipOptions struct {
	name                                          string
	level                                         int
	errors, receiveClass, class, mtu, destination int
}

var (
	ipv4Options = ipOptions{"IPv4", unix.IPPROTO_IP, unix.IP_RECVERR, unix.IP_RECVTOS, unix.IP_TOS, unix.IP_MTU_DISCOVER, unix.IP_PKTINFO}
	ipv6Options = ipOptions{"IPv6", unix.IPPROTO_IPV6, unix.IPV6_RECVERR, unix.IPV6_RECVTCLASS, unix.IPV6_TCLASS, unix.IPV6_MTU_DISCOVER, unix.IPV6_RECVPKTINFO}
)

// Shortfall is what a socket cannot do for one IP version, because the kernel refused an option.
type Shortfall struct {
	// Fragments is set if a packet that is too large may arrive in pieces.
	Fragments bool
	// Reason is empty, or says what is missing.
	Reason string
}

func (s *Socket) set(level, option, value int) error {
	return unix.SetsockoptInt(s.fd, level, option, value)
}

// configure sets what the kernel allows. Sandboxes such as gVisor refuse some options,
// and SRCP can do without each. Unless examine is set, it leaves out the calls that only
// find out what the socket can do.
func (s *Socket) configure(examine bool) {
	// An IPv6 socket needs the IPv4 options too, for its IPv4 peers. It learns their
	// destinations through its own option.
	s.shortfall4 = s.configureIP(ipv4Options, !s.ipv6, examine)
	if s.ipv6 {
		s.shortfall6 = s.configureIP(ipv6Options, true, examine)
	}

	// The rest costs only speed where it is missing.
	_ = s.set(unix.IPPROTO_UDP, unix.UDP_GRO, 1)
	for _, o := range [...]struct{ forced, capped int }{{unix.SO_RCVBUFFORCE, unix.SO_RCVBUF}, {unix.SO_SNDBUFFORCE, unix.SO_SNDBUF}} {
		if s.set(unix.SOL_SOCKET, o.forced, Buffer) != nil {
			_ = s.set(unix.SOL_SOCKET, o.capped, Buffer)
		}
	}
	if !examine {
		return
	}
	// Package net allows broadcasts.
	_ = s.set(unix.SOL_SOCKET, unix.SO_BROADCAST, 0)
	s.segments.Store(s.set(unix.IPPROTO_UDP, unix.UDP_SEGMENT, 0) == nil && s.remembers(unix.IPPROTO_UDP, unix.UDP_SEGMENT))
	size, err := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	if err != nil {
		size = defaultBuffer
	}
	// The kernel charges a full Ethernet frame about twice its payload.
	s.capacity = size / 2
}

// remembers reports whether an option can be read back. gVisor accepts options that it ignores.
func (s *Socket) remembers(level, option int) bool {
	_, err := unix.GetsockoptInt(s.fd, level, option)
	return err == nil
}

func (s *Socket) configureIP(o ipOptions, native, examine bool) (lack Shortfall) {
	var missing []string
	if s.set(o.level, o.errors, 1) != nil {
		missing = append(missing, "ICMP errors")
	}
	if s.set(o.level, o.receiveClass, 1) != nil || s.set(o.level, o.class, ect0) != nil {
		missing = append(missing, "ECN")
	}
	if native && !s.source.IsValid() && s.set(o.level, o.destination, 1) != nil {
		missing = append(missing, "the choice of source address")
	}
	// Both set the don't-fragment bit, and have the same values for IPv6. PROBE also
	// leaves finding the MTU to the engine.
	accepted := func(mode int) bool {
		return s.set(o.level, o.mtu, mode) == nil && (!examine || s.remembers(o.level, o.mtu))
	}
	if lack.Fragments = !slices.ContainsFunc([]int{unix.IP_PMTUDISC_PROBE, unix.IP_PMTUDISC_DO}, accepted); lack.Fragments {
		missing = append(missing, "MTU discovery")
	}
	if len(missing) > 0 {
		lack.Reason = fmt.Sprintf("this kernel's %s sockets lack %s", o.name, strings.Join(missing, ", "))
	}
	return lack
}

// Shortfall is that for a peer's IP version.
func (s *Socket) Shortfall(remote netip.Addr) Shortfall {
	if remote.Is4() {
		return s.shortfall4
	}
	return s.shortfall6
}
