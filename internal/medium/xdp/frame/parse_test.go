package frame

import (
	"bytes"
	"encoding/binary"
	"testing"
)

// edited returns a frame of "hello" with some bytes replaced. The IPv4 checksum
// is repaired, so that it is not what Parse objects to.
func edited(flow Flow, edits map[int]byte) []byte {
	frame := build(flow, testPort, []byte("hello"))
	for offset, value := range edits {
		frame[offset] = value
	}
	if flow.Src.Is4() {
		clear(frame[ipv4Checksum:][:2])
		binary.BigEndian.PutUint16(frame[ipv4Checksum:], ^slowSum(frame[EthernetLen:ipv4UDP]))
	}
	return frame
}

func rejectedFrames() map[string][]byte {
	damaged := edited(flow4, nil)
	damaged[ipv4Src] ^= 1
	return map[string][]byte{
		"ARP":                  edited(flow4, map[int]byte{ethernetType + 1: 0x06}),
		"VLAN tag":             edited(flow6, map[int]byte{ethernetType: 0x81, ethernetType + 1: 0}),
		"IPv4 wrong version":   edited(flow4, map[int]byte{ipv4Version: 0x65}),
		"IPv4 options":         edited(flow4, map[int]byte{ipv4Version: 0x46}),
		"IPv4 TCP":             edited(flow4, map[int]byte{ipv4Protocol: 6}),
		"IPv4 first fragment":  edited(flow4, map[int]byte{ipv4Fragment: 0x20}),
		"IPv4 last fragment":   edited(flow4, map[int]byte{ipv4Fragment: 0, ipv4Fragment + 1: 1}),
		"IPv4 short of UDP":    edited(flow4, map[int]byte{ipv4TotalLen + 1: 27, ipv4UDP + udpLength + 1: 7}),
		"IPv4 lengths differ":  edited(flow4, map[int]byte{ipv4UDP + udpLength + 1: 12}),
		"IPv4 damaged header":  damaged,
		"IPv6 wrong version":   edited(flow6, map[int]byte{ipv6Version: 0x40}),
		"IPv6 fragment":        edited(flow6, map[int]byte{ipv6NextHeader: 44}),
		"IPv6 short of UDP":    edited(flow6, map[int]byte{ipv6PayloadLen + 1: 7, ipv6UDP + udpLength + 1: 7}),
		"IPv6 lengths differ":  edited(flow6, map[int]byte{ipv6UDP + udpLength + 1: 14}),
		"IPv6 mapped source":   edited(testFlow("::fffe:c000:201", "2001:db8::2"), map[int]byte{ipv6Src + 11: 0xff}),
		"IPv6 mapped receiver": edited(testFlow("2001:db8::1", "::fffe:c000:201"), map[int]byte{ipv6Dst + 11: 0xff}),
	}
}

func TestParseRejects(t *testing.T) {
	for name, frame := range rejectedFrames() {
		if Parse(frame, &Datagram{}) {
			t.Errorf("%s: accepted %x", name, frame)
		}
	}
}

func TestParseRejectsEveryTruncation(t *testing.T) {
	for _, flow := range []Flow{flow4, flow6} {
		frame := edited(flow, nil)
		for length := range frame {
			if Parse(frame[:length], &Datagram{}) {
				t.Errorf("accepted %d bytes of %x", length, frame)
			}
		}
	}
}

func TestParseAccepts(t *testing.T) {
	for name, frame := range map[string][]byte{
		"IPv4 padded":              append(edited(flow4, nil), make([]byte, 13)...),
		"IPv6 padded":              append(edited(flow6, nil), make([]byte, 13)...),
		"IPv4 unfinished checksum": edited(flow4, map[int]byte{ipv4UDP + udpChecksum: 0x12}),
		"IPv6 unfinished checksum": edited(flow6, map[int]byte{ipv6UDP + udpChecksum: 0x12}),
		"IPv4 that may fragment":   edited(flow4, map[int]byte{ipv4Fragment: 0}),
	} {
		var d Datagram
		if !Parse(frame, &d) || string(d.Payload) != "hello" || cap(d.Payload) != len("hello") {
			t.Errorf("%s: payload %q with capacity %d", name, d.Payload, cap(d.Payload))
		}
	}
}

func TestOnlyCEIsCongestion(t *testing.T) {
	var d Datagram
	for i := range 256 {
		class := byte(i)
		for _, frame := range [][]byte{
			edited(flow4, map[int]byte{ipv4TOS: class}),
			edited(flow6, map[int]byte{ipv6Version: 0x60 | class>>4, ipv6ECN: class<<4 | 0x0f}),
		} {
			if !Parse(frame, &d) || d.Congested != (class%4 == 3) {
				t.Errorf("traffic class %#02x to %v: congested = %v", class, d.Dst, d.Congested)
			}
		}
	}
}

// FuzzParse checks that whatever Parse accepts could have been built by Finish,
// as far as addresses, lengths and payload go.
func FuzzParse(f *testing.F) {
	f.Add(edited(flow4, nil))
	f.Add(edited(flow6, nil))
	for _, frame := range rejectedFrames() {
		f.Add(frame)
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		var d Datagram
		if !Parse(frame, &d) {
			return
		}
		rebuilt := build(Flow{Src: d.Src.Addr(), Dst: d.Dst.Addr(), SrcPort: d.Src.Port()}, d.Dst.Port(), d.Payload)
		addresses, payload := ipv6Src, HeaderLen6
		if d.Src.Addr().Is4() {
			addresses, payload = ipv4Src, HeaderLen4
		}
		checksum := payload - udpLen + udpChecksum
		if !bytes.Equal(frame[addresses:checksum], rebuilt[addresses:checksum]) || !bytes.HasPrefix(frame[payload:], d.Payload) {
			t.Errorf("parsed  %x\nrebuilt %x", frame, rebuilt)
		}
	})
}
