package frame

import (
	"encoding/binary"
	"net/netip"
)

// A Datagram is the UDP datagram inside a frame.
type Datagram struct {
	// Src and Dst have no zones, and are never IPv4-mapped.
	Src, Dst netip.AddrPort
	// Payload is a part of the frame, without any Ethernet padding.
	Payload []byte
	// Congested is set if a router marked the packet with ECN CE.
	Congested bool
}

// Parse reports whether frame holds one whole, plain UDP datagram, and if so
// describes it in d. Any bytes are safe to parse, even while they change.
//
// The IPv4 header checksum must be right, and the IP and UDP lengths must agree.
// The UDP checksum is not verified, because veth delivers it unfinished.
func Parse(frame []byte, d *Datagram) bool {
	if len(frame) < HeaderLen4 {
		return false
	}
	h := (*[HeaderLen4]byte)(frame)
	if binary.BigEndian.Uint16(h[ethernetType:]) != etherTypeIPv4 {
		return parse6(frame, d)
	}
	end := EthernetLen + int(binary.BigEndian.Uint16(h[ipv4TotalLen:]))
	if h[ipv4Version] != ipv4NoOptions || h[ipv4Protocol] != protocolUDP ||
		binary.BigEndian.Uint16(h[ipv4Fragment:])&ipv4IsFragment != 0 ||
		end < HeaderLen4 || end > len(frame) ||
		int(binary.BigEndian.Uint16(h[ipv4UDP+udpLength:])) != end-ipv4UDP ||
		!intactIPv4((*[ipv4Len]byte)(h[EthernetLen:])) {
		return false
	}
	d.Src = netip.AddrPortFrom(netip.AddrFrom4([4]byte(h[ipv4Src:])), binary.BigEndian.Uint16(h[ipv4UDP+udpSrcPort:]))
	d.Dst = netip.AddrPortFrom(netip.AddrFrom4([4]byte(h[ipv4Dst:])), binary.BigEndian.Uint16(h[ipv4UDP+udpDstPort:]))
	d.Payload = frame[HeaderLen4:end:end]
	d.Congested = h[ipv4TOS]&ecnCongested == ecnCongested
	return true
}

func parse6(frame []byte, d *Datagram) bool {
	if len(frame) < HeaderLen6 {
		return false
	}
	h := (*[HeaderLen6]byte)(frame)
	end := ipv6UDP + int(binary.BigEndian.Uint16(h[ipv6PayloadLen:]))
	if binary.BigEndian.Uint16(h[ethernetType:]) != etherTypeIPv6 ||
		h[ipv6Version]>>4 != 6 || h[ipv6NextHeader] != protocolUDP ||
		end < HeaderLen6 || end > len(frame) ||
		int(binary.BigEndian.Uint16(h[ipv6UDP+udpLength:])) != end-ipv6UDP {
		return false
	}
	src, dst := netip.AddrFrom16([16]byte(h[ipv6Src:])), netip.AddrFrom16([16]byte(h[ipv6Dst:]))
	if src.Is4In6() || dst.Is4In6() {
		return false // it would pass for an IPv4 peer once unmapped
	}
	d.Src = netip.AddrPortFrom(src, binary.BigEndian.Uint16(h[ipv6UDP+udpSrcPort:]))
	d.Dst = netip.AddrPortFrom(dst, binary.BigEndian.Uint16(h[ipv6UDP+udpDstPort:]))
	d.Payload = frame[HeaderLen6:end:end]
	d.Congested = h[ipv6ECN]>>ipv6ECNShift&ecnCongested == ecnCongested
	return true
}
