// Package frame builds and parses the Ethernet, IP and UDP headers around a
// payload, in place and without allocating.
//
// It handles only the plain case: no VLAN tag, IPv4 options, IPv6 extension
// headers or fragments. Everything else is the kernel's business.
package frame

// Header sizes.
const (
	// EthernetLen is the part of a frame that an MTU does not count.
	EthernetLen = 14

	ipv4Len = 20
	ipv6Len = 40
	udpLen  = 8

	// HeaderLen4 is the length of all the headers before an IPv4 payload.
	HeaderLen4 = EthernetLen + ipv4Len + udpLen
	// HeaderLen6 is the length of all the headers before an IPv6 payload.
	HeaderLen6 = EthernetLen + ipv6Len + udpLen
)

// Offsets from the start of the frame (RFC 791, RFC 8200).
const (
	ethernetDst  = 0
	ethernetSrc  = 6
	ethernetType = 12

	ipv4Version  = EthernetLen + 0 // shared with the header's length
	ipv4TOS      = EthernetLen + 1
	ipv4TotalLen = EthernetLen + 2
	ipv4Fragment = EthernetLen + 6
	ipv4TTL      = EthernetLen + 8
	ipv4Protocol = EthernetLen + 9
	ipv4Checksum = EthernetLen + 10
	ipv4Src      = EthernetLen + 12
	ipv4Dst      = EthernetLen + 16
	ipv4UDP      = EthernetLen + ipv4Len

	ipv6Version    = EthernetLen + 0 // in the high four bits
	ipv6ECN        = EthernetLen + 1 // shifted by ipv6ECNShift
	ipv6PayloadLen = EthernetLen + 4
	ipv6NextHeader = EthernetLen + 6
	ipv6HopLimit   = EthernetLen + 7
	ipv6Src        = EthernetLen + 8
	ipv6Dst        = EthernetLen + 24
	ipv6UDP        = EthernetLen + ipv6Len
)

// Offsets from the start of the UDP header (RFC 768).
const (
	udpSrcPort  = 0
	udpDstPort  = 2
	udpLength   = 4
	udpChecksum = 6
)

// Field values.
const (
	etherTypeIPv4 = 0x0800
	etherTypeIPv6 = 0x86dd
	protocolUDP   = 17
	hopLimit      = 64 // Linux's default, so that both paths reach equally far

	ipv4NoOptions    = 4<<4 | ipv4Len/4
	ipv4DontFragment = 0x4000
	ipv4IsFragment   = 0x3fff // the more-fragments flag and the offset

	ecnCapable   = 0b10 // ECT(0), RFC 3168
	ecnCongested = 0b11 // CE
	ipv6ECNShift = 4
)
