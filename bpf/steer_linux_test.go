package bpf

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/srcp/srcp/internal/test/testlan"
)

type verdict string

const (
	pass     verdict = "XDP_PASS"
	redirect verdict = "XDP_REDIRECT"
)

// Offsets in a frame.
const (
	ipAt   = 14
	udp4At = ipAt + 20
	udp6At = ipAt + 40
)

var (
	steered4 = netip.MustParseAddrPort("192.0.2.1:7000")
	steered6 = netip.MustParseAddrPort("[2001:db8::1]:7000")
)

func be16(n int) []byte { return binary.BigEndian.AppendUint16(nil, uint16(n)) }

func frame(to netip.AddrPort, payload []byte) []byte {
	macs, addr := make([]byte, 12), to.Addr().AsSlice()
	udp := slices.Concat(be16(1234), be16(int(to.Port())), be16(8+len(payload)), be16(0), payload)
	if to.Addr().Is4() {
		return slices.Concat(macs, be16(0x0800), []byte{0x45, 0}, be16(20+len(udp)), []byte{0, 0, 0, 0, 64, 17, 0, 0}, make([]byte, 4), addr, udp)
	}
	return slices.Concat(macs, be16(0x86dd), []byte{0x60, 0, 0, 0}, be16(len(udp)), []byte{17, 64}, make([]byte, 16), addr, udp)
}

func patched(f []byte, offset int, with ...byte) []byte {
	f = slices.Clone(f)
	copy(f[offset:], with)
	return f
}

func run(t *testing.T, p *Program, f []byte) verdict {
	t.Helper()
	options := ebpf.RunOptions{Data: f, DataOut: make([]byte, len(f))}
	code, err := p.objects.SrcpSteer.Run(&options)
	must(t, err)
	if !bytes.Equal(options.DataOut, f) {
		t.Errorf("the frame was changed to %x", options.DataOut)
	}
	return []verdict{"XDP_ABORTED", "XDP_DROP", pass, "XDP_TX", redirect}[code]
}

func TestVerdicts(t *testing.T) {
	a, _ := testlan.Pair(t)
	p := mustLoad(t, 1)
	addSocket(t, a, p, 0)
	must(t, p.Steer(steered4))
	must(t, p.Steer(steered6))

	type row struct {
		name  string
		frame []byte
		want  verdict
	}
	to := func(s string) []byte { return frame(netip.MustParseAddrPort(s), packet(40)) }
	v4, v6 := frame(steered4, packet(40)), frame(steered6, packet(40))
	rows := []row{
		{"ARP", patched(v4, 12, 0x08, 0x06), pass},
		{"IPv4 don't fragment", patched(v4, ipAt+6, 0x40), redirect},
		{"IPv4 ECN", patched(v4, ipAt+1, 0x03), redirect},
		{"IPv4 options", patched(v4, ipAt, 0x46), pass},
		{"IPv4 wrong version", patched(v4, ipAt, 0x65), pass},
		{"IPv4 first fragment", patched(v4, ipAt+6, 0x20), pass},
		{"IPv4 last fragment", patched(v4, ipAt+7, 0x01), pass},
		{"IPv4 far fragment", patched(v4, ipAt+6, 0x10), pass},
		{"IPv4 TCP", patched(v4, ipAt+9, 6), pass},
		{"IPv4 length zero", patched(v4, ipAt+2, 0, 0), pass},
		{"IPv4 length short", patched(v4, ipAt+2, be16(67)...), pass},
		{"IPv4 length long", append(patched(v4, ipAt+2, be16(69)...), 0), pass},
		{"IPv4 other address", to("192.0.2.2:7000"), pass},
		{"IPv4 other port", to("192.0.2.1:7001"), pass},
		{"IPv6 ECN and flow label", patched(v6, ipAt, 0x6f, 0xff, 0xff, 0xff), redirect},
		{"IPv6 wrong version", patched(v6, ipAt, 0x40), pass},
		{"IPv6 hop-by-hop header", patched(v6, ipAt+6, 0), pass},
		{"IPv6 fragment header", patched(v6, ipAt+6, 44), pass},
		{"IPv6 length short", patched(v6, ipAt+4, be16(47)...), pass},
		{"IPv6 length long", append(patched(v6, ipAt+4, be16(49)...), 0), pass},
		{"IPv6 other host", to("[2001:db8::2]:7000"), pass},
		{"IPv6 other network", to("[2002:db8::1]:7000"), pass},
		{"IPv6 other port", to("[2001:db8::1]:7001"), pass},
		{"IPv6 mapping the IPv4 address", to("[::ffff:192.0.2.1]:7000"), pass},
		{"IPv6 starting with the IPv4 address", to("[c000:201::]:7000"), pass},
	}
	for _, family := range []struct {
		name  string
		to    netip.AddrPort
		udpAt int
	}{{"IPv4 ", steered4, udp4At}, {"IPv6 ", steered6, udp6At}} {
		good, srcpAt := frame(family.to, packet(40)), family.udpAt+8
		for _, r := range []row{
			{"plain", good, redirect},
			{"padded", append(slices.Clone(good), 0, 0, 0, 0), redirect},
			{"shortest", frame(family.to, packet(20)), redirect},
			{"too short", frame(family.to, packet(19)), pass},
			{"longest", frame(family.to, packet(testMaxFrame-srcpAt)), redirect},
			{"too long", frame(family.to, packet(testMaxFrame-srcpAt+1)), pass},
			{"too long with padding", append(frame(family.to, packet(testMaxFrame-srcpAt)), 0), pass},
			{"VLAN", slices.Insert(slices.Clone(good), 12, 0x81, 0, 0, 1), pass},
			{"UDP length short", patched(good, family.udpAt+4, be16(47)...), pass},
			{"UDP length long", patched(good, family.udpAt+4, be16(49)...), pass},
			{"other version", patched(good, srcpAt, 0xc2), pass},
			{"via kernel", patched(good, srcpAt+1, 0x80), pass},
			{"other flags", patched(good, srcpAt+1, 0x7f), redirect},
			{"SRCP length long", patched(good, srcpAt+2, be16(41)...), pass},
			{"segmentation batch", frame(family.to, slices.Repeat(packet(100), 2)), pass},
		} {
			rows = append(rows, row{family.name + r.name, r.frame, r.want})
		}
		// The kernel refuses test input shorter than an Ethernet header.
		for n := ipAt; n < len(good); n++ {
			rows = append(rows, row{family.name + "truncated", good[:n], pass})
		}
	}
	for _, r := range rows {
		if got := run(t, p, r.frame); got != r.want {
			t.Errorf("%s, %d bytes: %s, want %s", r.name, len(r.frame), got, r.want)
		}
	}
}

func TestVerdictFollowsTheMaps(t *testing.T) {
	a, _ := testlan.Pair(t)
	p := mustLoad(t, 1)
	expect := func(when string, to netip.AddrPort, want verdict) {
		t.Helper()
		if got := run(t, p, frame(to, packet(40))); got != want {
			t.Errorf("%s: %s, want %s", when, got, want)
		}
	}
	must(t, p.Steer(steered4))
	expect("without a socket", steered4, pass)
	s := addSocket(t, a, p, 0)
	expect("with a socket", steered4, redirect)
	must(t, p.Steer(steered4))
	must(t, p.Unsteer(steered4))
	expect("steered twice and unsteered once", steered4, pass)
	must(t, p.Unsteer(steered4))
	must(t, p.Steer(netip.MustParseAddrPort("[::ffff:192.0.2.1]:7000")))
	expect("steered as a mapped address", steered4, redirect)
	must(t, p.Steer(netip.MustParseAddrPort("[fe80::1%eth0]:7000")))
	expect("steered with a zone", netip.MustParseAddrPort("[fe80::1]:7000"), redirect)
	must(t, s.Close())
	expect("after the socket closed", steered4, pass)
}
