package frame

import (
	"encoding/binary"
	"net/netip"
)

// bulkPayload is the least that gets a UDP checksum on IPv4. A receiver's GRO joins only
// packets that have one, and a full packet is at least this long on all but odd paths.
const bulkPayload = 1200

// A Flow is what all frames from one port to one host have in common.
type Flow struct {
	SrcMAC, DstMAC [6]byte
	// Src and Dst are of one family. IPv4-mapped addresses count as IPv4, and
	// zones are ignored.
	Src, Dst netip.Addr
	SrcPort  uint16
}

// A Template holds a flow's headers, ready to stamp on frames. It never
// changes, so it may be copied, compared and used concurrently.
type Template struct {
	header  [HeaderLen6]byte
	ipv6    bool
	srcPort uint16
	// ipSum and udpSum are the parts of the checksums that are the same in every frame.
	ipSum, udpSum uint32
}

// NewTemplate prepares the headers of a flow. Its frames are ECN-capable, have
// a hop limit of 64 and may not be fragmented.
func NewTemplate(flow Flow) Template {
	t := Template{srcPort: flow.SrcPort}
	copy(t.header[ethernetDst:], flow.DstMAC[:])
	copy(t.header[ethernetSrc:], flow.SrcMAC[:])
	if src, dst := flow.Src.Unmap(), flow.Dst.Unmap(); src.Is4() && dst.Is4() {
		t.prepare4(src.As4(), dst.As4())
	} else {
		t.prepare6(flow.Src.As16(), flow.Dst.As16())
	}
	return t
}

// prepare4 leaves the identification zero, as RFC 6864 allows for datagrams
// that cannot be fragmented.
func (t *Template) prepare4(src, dst [4]byte) {
	h := t.header[:]
	binary.BigEndian.PutUint16(h[ethernetType:], etherTypeIPv4)
	h[ipv4Version] = ipv4NoOptions
	h[ipv4TOS] = ecnCapable
	binary.BigEndian.PutUint16(h[ipv4Fragment:], ipv4DontFragment)
	h[ipv4TTL] = hopLimit
	h[ipv4Protocol] = protocolUDP
	copy(h[ipv4Src:], src[:])
	copy(h[ipv4Dst:], dst[:])
	t.ipSum = uint32(sum(h[EthernetLen:ipv4UDP]))
	t.udpSum = uint32(sum(h[ipv4Src:HeaderLen4])) + protocolUDP
}

func (t *Template) prepare6(src, dst [16]byte) {
	h := t.header[:]
	binary.BigEndian.PutUint16(h[ethernetType:], etherTypeIPv6)
	h[ipv6Version] = 6 << 4
	h[ipv6ECN] = ecnCapable << ipv6ECNShift
	h[ipv6NextHeader] = protocolUDP
	h[ipv6HopLimit] = hopLimit
	copy(h[ipv6Src:], src[:])
	copy(h[ipv6Dst:], dst[:])
	t.udpSum = uint32(sum(h[ipv6Src:])) + protocolUDP
	t.ipv6 = true
}

// HeaderLen returns the room that Finish needs before the payload.
func (t *Template) HeaderLen() int {
	if t.ipv6 {
		return HeaderLen6
	}
	return HeaderLen4
}

// Finish writes every header of a frame. The frame must be HeaderLen bytes of
// room followed by the payload, already in place and short enough for UDP.
//
// On IPv4 a short payload's UDP checksum is left zero, meaning none, so the payload
// must protect itself. Otherwise Finish reads the payload.
func (t *Template) Finish(frame []byte, dstPort uint16) { t.FinishFrom(frame, t.srcPort, dstPort) }

// FinishFrom is Finish for another source port than the flow's.
func (t *Template) FinishFrom(frame []byte, srcPort, dstPort uint16) {
	if t.ipv6 {
		t.finish6(frame, srcPort, dstPort)
		return
	}
	h := (*[HeaderLen4]byte)(frame)
	copy16(h[:], t.header[:], 0)
	copy16(h[:], t.header[:], 16)
	copy16(h[:], t.header[:], HeaderLen4-16)
	totalLen := uint16(len(frame) - EthernetLen)
	binary.BigEndian.PutUint16(h[ipv4TotalLen:], totalLen)
	binary.BigEndian.PutUint16(h[ipv4Checksum:], ^fold32(t.ipSum+uint32(totalLen)))
	binary.BigEndian.PutUint16(h[ipv4UDP+udpSrcPort:], srcPort)
	binary.BigEndian.PutUint16(h[ipv4UDP+udpDstPort:], dstPort)
	binary.BigEndian.PutUint16(h[ipv4UDP+udpLength:], totalLen-ipv4Len)
	if payload := frame[HeaderLen4:]; len(payload) >= bulkPayload {
		binary.BigEndian.PutUint16(h[ipv4UDP+udpChecksum:], t.udpChecksum(payload, srcPort, dstPort))
	}
}

func (t *Template) finish6(frame []byte, srcPort, dstPort uint16) {
	h := (*[HeaderLen6]byte)(frame)
	copy16(h[:], t.header[:], 0)
	copy16(h[:], t.header[:], 16)
	copy16(h[:], t.header[:], 32)
	copy16(h[:], t.header[:], HeaderLen6-16)
	length := uint16(len(frame) - ipv6UDP)
	binary.BigEndian.PutUint16(h[ipv6PayloadLen:], length)
	binary.BigEndian.PutUint16(h[ipv6UDP+udpSrcPort:], srcPort)
	binary.BigEndian.PutUint16(h[ipv6UDP+udpDstPort:], dstPort)
	binary.BigEndian.PutUint16(h[ipv6UDP+udpLength:], length)
	binary.BigEndian.PutUint16(h[ipv6UDP+udpChecksum:], t.udpChecksum(frame[HeaderLen6:], srcPort, dstPort))
}

func (t *Template) udpChecksum(payload []byte, srcPort, dstPort uint16) uint16 {
	// The length counts twice: in the pseudo-header and in the UDP header.
	checksum := ^fold32(t.udpSum + 2*uint32(udpLen+len(payload)) + uint32(srcPort) + uint32(dstPort) + uint32(sum(payload)))
	if checksum == 0 {
		return 0xffff // the same in ones' complement, and zero would mean none
	}
	return checksum
}

// copy16 compiles to one vector move, where a longer copy would call memmove.
func copy16(dst, src []byte, offset int) {
	*(*[16]byte)(dst[offset:]) = [16]byte(src[offset:])
}
