package pcap

import (
	"fmt"
	"io"
	"math"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/srcp/srcp/srcp"
)

const (
	// snapLength is tcpdump's default, and cuts nothing.
	snapLength = 256 << 10
	hopLimit   = 64
	// ecnCE is both ECN bits: congestion experienced.
	ecnCE = 0b11

	udpHeader, ipv4Header = 8, 20
)

// encoder turns packets into the records of a pcap file.
type encoder struct {
	file  *pcapgo.Writer
	frame gopacket.SerializeBuffer
}

// ipLayer is an IPv4 or IPv6 header.
type ipLayer interface {
	gopacket.NetworkLayer
	gopacket.SerializableLayer
}

// newEncoder writes the file's header.
func newEncoder(out io.Writer) (*encoder, error) {
	e := &encoder{pcapgo.NewWriterNanos(out), gopacket.NewSerializeBuffer()}
	return e, e.file.WriteFileHeader(snapLength, layers.LinkTypeRaw)
}

func (e *encoder) encode(at time.Time, p *srcp.Packet) error {
	ip, room := ipHeader(p)
	if len(p.Data) > room {
		return fmt.Errorf("a packet of %d bytes from %v does not fit a UDP datagram", len(p.Data), p.From)
	}
	udp := &layers.UDP{SrcPort: layers.UDPPort(p.From.Port()), DstPort: layers.UDPPort(p.To.Port())}
	if err := udp.SetNetworkLayerForChecksum(ip); err != nil {
		return err
	}
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	if err := gopacket.SerializeLayers(e.frame, options, ip, udp, gopacket.Payload(p.Data)); err != nil {
		return err
	}
	frame := e.frame.Bytes()
	return e.file.WritePacket(gopacket.CaptureInfo{Timestamp: at, CaptureLength: len(frame), Length: len(frame)}, frame)
}

// ipHeader also returns the largest UDP payload that the header can describe.
func ipHeader(p *srcp.Packet) (ip ipLayer, room int) {
	var class uint8
	if p.Congested {
		class = ecnCE
	}
	from, to := p.From.Addr().Unmap(), p.To.Addr().Unmap()
	if from.Is4() && to.Is4() {
		return &layers.IPv4{
			Version: 4, TOS: class, Flags: layers.IPv4DontFragment, TTL: hopLimit, Protocol: layers.IPProtocolUDP,
			SrcIP: from.AsSlice(), DstIP: to.AsSlice(),
		}, math.MaxUint16 - ipv4Header - udpHeader
	}
	source, destination := from.As16(), to.As16()
	return &layers.IPv6{
		Version: 6, TrafficClass: class, HopLimit: hopLimit, NextHeader: layers.IPProtocolUDP,
		SrcIP: source[:], DstIP: destination[:],
	}, math.MaxUint16 - udpHeader
}
