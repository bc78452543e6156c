//go:build linux && !srcp_portable

package srcp_test

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/testlan"
)

// Header sizes. These tests use IPv4, without options.
const securityEthernet, securityIP, securityUDP = 14, 20, 8

// securityDatagram is a UDP datagram that was seen, or is to be forged.
type securityDatagram struct {
	from, to netip.AddrPort
	payload  []byte
}

func (d securityDatagram) header() (h wire.Header) {
	_ = h.Parse(d.payload) // Junk has the zero header.
	return h
}

// ip leaves UDP's checksum out, as IPv4 allows.
func (d securityDatagram) ip() []byte {
	var udp []byte
	for _, field := range []uint16{d.from.Port(), d.to.Port(), uint16(securityUDP + len(d.payload)), 0} {
		udp = binary.BigEndian.AppendUint16(udp, field)
	}
	return securityIPPacket(d.from.Addr(), d.to.Addr(), unix.IPPROTO_UDP, append(udp, d.payload...))
}

// securityIPPacket leaves the checksum to the kernel.
func securityIPPacket(from, to netip.Addr, protocol byte, payload []byte) []byte {
	header := []byte{0: 0x45, 8: 64, 9: protocol, 11: 0}
	binary.BigEndian.PutUint16(header[2:], uint16(securityIP+len(payload)))
	return slices.Concat(header, from.AsSlice(), to.AsSlice(), payload)
}

// securityPacket returns an intact packet, though if it is keyed its tag is wrong.
func securityPacket(h wire.Header, body []byte) []byte {
	h.Length = wire.HeaderSize + len(body) + h.TrailerSize()
	packet := make([]byte, h.Length)
	h.Put(packet)
	copy(h.Body(packet), body)
	if !h.Keyed {
		wire.PutChecksum(packet)
	}
	return packet
}

func securityOpening(id wire.SessionID) []byte {
	open := wire.Open{MaxMessage: 1 << 20}
	return securityPacket(wire.Header{Type: wire.TypeOpen, ViaKernel: true, Session: id}, open.Append(nil))
}

func securitySocket(t *testing.T, h *testlan.Host, domain, protocol int) (fd int) {
	t.Helper()
	h.Do(func() {
		var err error
		fd, err = unix.Socket(domain, unix.SOCK_RAW|unix.SOCK_CLOEXEC, protocol)
		must(t, err)
	})
	t.Cleanup(func() { _ = unix.Close(fd) })
	return fd
}

// securityTap sees what enters the bridge, whichever path it took.
type securityTap struct {
	t    *testing.T
	fd   int
	seen []securityDatagram
}

func newSecurityTap(t *testing.T, lan *testlan.LAN) *securityTap {
	t.Helper()
	const room = 256 << 20 // Nothing reads until a test asks.
	everything := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	fd := securitySocket(t, lan.Switch, unix.AF_PACKET, int(everything))
	must(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, room))
	must(t, unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1))
	return &securityTap{t: t, fd: fd}
}

// all returns every datagram so far.
func (p *securityTap) all() []securityDatagram {
	p.t.Helper()
	for buf := make([]byte, 1<<16); ; {
		n, _, err := unix.Recvfrom(p.fd, buf, unix.MSG_DONTWAIT)
		if errors.Is(err, unix.EAGAIN) {
			break
		}
		must(p.t, err)
		ip := buf[securityEthernet:n]
		if binary.BigEndian.Uint16(buf[securityEthernet-2:]) != unix.ETH_P_IP || ip[9] != unix.IPPROTO_UDP {
			continue
		}
		udp := ip[securityIP:]
		p.seen = append(p.seen, securityDatagram{
			from:    netip.AddrPortFrom(netip.AddrFrom4([4]byte(ip[12:])), binary.BigEndian.Uint16(udp)),
			to:      netip.AddrPortFrom(netip.AddrFrom4([4]byte(ip[16:])), binary.BigEndian.Uint16(udp[2:])),
			payload: slices.Clone(udp[securityUDP:]),
		})
	}
	stats, err := unix.GetsockoptTpacketStats(p.fd, unix.SOL_PACKET, unix.PACKET_STATISTICS)
	must(p.t, err)
	wantEqual(p.t, "the number of frames that the tap missed", stats.Drops, 0)
	return p.seen
}

func (p *securityTap) sentBy(from netip.AddrPort) []securityDatagram {
	p.t.Helper()
	return slices.DeleteFunc(slices.Clone(p.all()), func(d securityDatagram) bool { return d.from != from })
}

// securityForger sends from a host of the test's LAN, in the name of any other.
type securityForger struct {
	t  *testing.T
	fd int
}

func newSecurityForger(t *testing.T, h *testlan.Host) securityForger {
	t.Helper()
	return securityForger{t, securitySocket(t, h, unix.AF_INET, unix.IPPROTO_RAW)}
}

func (f securityForger) sendIP(to netip.Addr, packet []byte) {
	f.t.Helper()
	must(f.t, unix.Sendto(f.fd, packet, 0, &unix.SockaddrInet4{Addr: to.As4()}))
}

func (f securityForger) send(from, to netip.AddrPort, payload []byte) {
	f.t.Helper()
	f.sendIP(to.Addr(), securityDatagram{from, to, payload}.ip())
}

// portClosed tells the sender of d, by ICMP, that nothing listens where it went.
func (f securityForger) portClosed(d securityDatagram) {
	f.t.Helper()
	const unreachable, port = 3, 3
	d.payload = d.payload[:wire.HeaderSize]
	icmp := append([]byte{unreachable, port, 7: 0}, d.ip()...)
	var sum uint32
	for word := range slices.Chunk(icmp, 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	sum = sum&0xffff + sum>>16
	binary.BigEndian.PutUint16(icmp[2:], ^uint16(sum+sum>>16))
	f.sendIP(d.from.Addr(), securityIPPacket(d.to.Addr(), d.from.Addr(), unix.IPPROTO_ICMP, icmp))
}
