package frame

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const testPort = 7000

var (
	flow4 = testFlow("192.0.2.1", "198.51.100.2")
	flow6 = testFlow("2001:db8::1", "2001:db8::2")
)

func testFlow(src, dst string) Flow {
	return Flow{
		SrcMAC: [6]byte{2, 0, 0, 0, 0, 1}, DstMAC: [6]byte{2, 0, 0, 0, 0, 2},
		Src: netip.MustParseAddr(src), Dst: netip.MustParseAddr(dst), SrcPort: 40000,
	}
}

// build starts from dirty header room, as a recycled buffer has.
func build(flow Flow, dstPort uint16, payload []byte) []byte {
	template := NewTemplate(flow)
	frame := append(bytes.Repeat([]byte{0xee}, template.HeaderLen()), payload...)
	template.Finish(frame, dstPort)
	return frame
}

func TestGoldenFrames(t *testing.T) {
	const (
		golden4 = `020000000002 020000000001 0800
			45 02 0021 0000 4000 40 11 4e93 c0000201 c6336402
			9c40 1b58 000d 0000 68656c6c6f`
		golden6 = `020000000002 020000000001 86dd
			60200000 000d 11 40 20010db8000000000000000000000001 20010db8000000000000000000000002
			9c40 1b58 000d a8f4 68656c6c6f`
	)
	for flow, golden := range map[Flow]string{
		flow4: golden4,
		flow6: golden6,
		testFlow("::ffff:192.0.2.1", "::ffff:198.51.100.2"): golden4,
		testFlow("2001:db8::1%eth0", "2001:db8::2%eth0"):    golden6,
	} {
		got := hex.EncodeToString(build(flow, testPort, []byte("hello")))
		if want := strings.Join(strings.Fields(golden), ""); got != want {
			t.Errorf("to %v:\n got %s\nwant %s", flow.Dst, got, want)
		}
	}
}

// udpSum is 0xffff if the UDP checksum is right. It takes the offsets of the IP addresses and of the UDP header.
func udpSum(frame []byte, addresses, udp int) uint16 {
	pseudo := binary.BigEndian.AppendUint16([]byte{0, protocolUDP}, uint16(len(frame)-udp))
	return slowSum(append(pseudo, frame[addresses:]...))
}

func TestZeroChecksumIsSentAsOnes(t *testing.T) {
	// A payload equal to the checksum without it brings the checksum to zero.
	const at = ipv6UDP + udpChecksum
	frame := build(flow6, testPort, build(flow6, testPort, []byte{0, 0})[at:at+2])
	if got := binary.BigEndian.Uint16(frame[at:]); got != 0xffff {
		t.Errorf("checksum = %#04x, want 0xffff", got)
	}
}

func TestBuiltFramesAreValidAndParseBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "address size")
		address := rapid.Custom(func(t *rapid.T) netip.Addr {
			addr, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "bytes"))
			return addr
		}).Filter(func(addr netip.Addr) bool { return !addr.Is4In6() })
		src := netip.AddrPortFrom(address.Draw(t, "src"), rapid.Uint16().Draw(t, "src port"))
		dst := netip.AddrPortFrom(address.Draw(t, "dst"), rapid.Uint16().Draw(t, "dst port"))
		const longest = 65535 - ipv4Len - udpLen
		pattern := rapid.SliceOfN(rapid.Byte(), 1, 9).Draw(t, "pattern")
		payload := bytes.Repeat(pattern, longest)[:rapid.IntRange(0, longest).Draw(t, "length")]

		frame := build(Flow{Src: src.Addr(), Dst: dst.Addr(), SrcPort: src.Port()}, dst.Port(), payload)
		if size == 4 && slowSum(frame[EthernetLen:ipv4UDP]) != 0xffff || size == 16 && udpSum(frame, ipv6Src, ipv6UDP) != 0xffff {
			t.Fatal("wrong checksum")
		}
		if size == 4 && len(payload) >= bulkPayload && udpSum(frame, ipv4Src, ipv4UDP) != 0xffff {
			t.Fatal("bulk lacks a right UDP checksum")
		}
		var d Datagram
		if !Parse(frame, &d) || d.Src != src || d.Dst != dst || d.Congested || !bytes.Equal(d.Payload, payload) {
			t.Fatalf("parsed %d bytes from %v to %v, congested %v", len(d.Payload), d.Src, d.Dst, d.Congested)
		}
	})
}

func TestNoAllocations(t *testing.T) {
	for _, flow := range []Flow{flow4, flow6} {
		frame := make([]byte, 1400)
		allocations := testing.AllocsPerRun(100, func() {
			template := NewTemplate(flow)
			template.Finish(frame, testPort)
			if !Parse(frame, &Datagram{}) {
				t.Error("the frame does not parse")
			}
		})
		if allocations != 0 {
			t.Errorf("%v allocations for a frame to %v", allocations, flow.Dst)
		}
	}
}
