package frame

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
)

const patience = 5 * time.Second

// A rig has a packet socket at one end of a veth pair and a UDP socket at the other.
type rig struct {
	flow   Flow
	packet *os.File
	udp    *net.UDPConn
}

func eachRig(t *testing.T, f func(*testing.T, rig)) {
	a, b := testlan.Pair(t)
	for name, family := range map[string]struct {
		etherType uint16
		src, dst  netip.Addr
	}{
		"IPv4": {etherTypeIPv4, a.IP4, b.IP4},
		"IPv6": {etherTypeIPv6, a.IP6, b.IP6},
	} {
		r := rig{flow: Flow{SrcMAC: [6]byte(a.MAC), DstMAC: [6]byte(b.MAC), Src: family.src, Dst: family.dst, SrcPort: 40000}}
		a.Do(func() {
			fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
			must(t, err)
			r.packet = os.NewFile(uintptr(fd), "packet")
			t.Cleanup(func() { r.packet.Close() })
			protocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, family.etherType))
			must(t, unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: protocol, Ifindex: a.Index}))
		})
		b.Do(func() {
			var err error
			r.udp, err = net.ListenUDP("udp", &net.UDPAddr{IP: family.dst.AsSlice(), Port: testPort})
			must(t, err)
			t.Cleanup(func() { r.udp.Close() })
		})
		must(t, r.packet.SetDeadline(time.Now().Add(patience)))
		must(t, r.udp.SetDeadline(time.Now().Add(patience)))
		t.Run(name, func(t *testing.T) { f(t, r) })
	}
}

func TestKernelAcceptsBuiltFrames(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		buf := make([]byte, 1500)
		for _, size := range []int{0, 1, 2, 7, 63, 64, 65, 333, 1451, 1452} {
			payload := make([]byte, size)
			rand.Read(payload)
			frame := build(r.flow, testPort, payload)

			// A damaged copy goes first, to show that the kernel does verify checksums here.
			damaged := bytes.Clone(frame)
			damaged[len(frame)-size-udpLen+udpSrcPort] ^= 1
			if r.flow.Src.Is4() {
				damaged[ipv4TTL] ^= 1
			}
			for _, f := range [][]byte{damaged, frame} {
				_, err := r.packet.Write(f)
				must(t, err)
			}

			n, from, err := r.udp.ReadFromUDPAddrPort(buf)
			must(t, err)
			if from != netip.AddrPortFrom(r.flow.Src, r.flow.SrcPort) || !bytes.Equal(buf[:n], payload) {
				t.Fatalf("sent %x, received %x from %v", payload, buf[:n], from)
			}
		}
	})
}

func TestKernelFramesParse(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		from, to := netip.AddrPortFrom(r.flow.Dst, testPort), netip.AddrPortFrom(r.flow.Src, r.flow.SrcPort)
		_, err := r.udp.WriteToUDPAddrPort([]byte("hello"), to)
		must(t, err)
		var d Datagram
		for buf, parsed := make([]byte, 1514), false; !parsed; { // neighbour discovery comes first
			n, err := r.packet.Read(buf)
			must(t, err)
			parsed = Parse(buf[:n], &d)
		}
		if d.Src != from || d.Dst != to || string(d.Payload) != "hello" || d.Congested {
			t.Errorf("parsed %+v, want hello from %v to %v", d, from, to)
		}
	})
}

var must = testkit.Must
