package pcap_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/pcap"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

func packet(from, to string, size int) srcp.Packet {
	return srcp.Packet{From: netip.MustParseAddrPort(from), To: netip.MustParseAddrPort(to), Data: bytes.Repeat([]byte{7}, size)}
}

var large = packet("10.0.0.1:1", "10.0.0.2:2", 60_000)

var must = testkit.Must

func read(t *testing.T, file io.Reader) (packets []srcp.Packet) {
	t.Helper()
	r, err := pcapgo.NewReader(file)
	must(t, err)
	for {
		frame, _, err := r.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return packets
		}
		must(t, err)
		decoded := gopacket.NewPacket(frame, r.LinkType(), gopacket.Default)
		udp := decoded.TransportLayer().(*layers.UDP)
		from, to := decoded.NetworkLayer().NetworkFlow().Endpoints()
		p := srcp.Packet{
			From: netip.AddrPortFrom(netip.MustParseAddr(from.String()), uint16(udp.SrcPort)),
			To:   netip.AddrPortFrom(netip.MustParseAddr(to.String()), uint16(udp.DstPort)),
			Data: udp.Payload,
		}
		switch ip := decoded.NetworkLayer().(type) {
		case *layers.IPv4:
			p.Congested = ip.TOS == 3
		case *layers.IPv6:
			p.Congested = ip.TrafficClass == 3
		}
		packets = append(packets, p)
	}
}

func TestPacketsReadBack(t *testing.T) {
	want := []srcp.Packet{
		packet("10.0.0.1:1", "10.0.0.2:2", 0), packet("10.0.0.1:1", "10.0.0.2:2", 65507),
		packet("[fd00::1]:3", "[fd00::2]:4", 33), packet("[fd00::1]:3", "[fd00::2]:4", 65527),
	}
	want[1].Congested, want[2].Congested = true, true
	var file bytes.Buffer
	w := pcap.NewWriter(&file)
	for _, p := range want {
		w.Tap(p)
	}
	must(t, w.Close())
	w.Tap(large)
	must(t, w.Flush())
	if got := read(t, &file); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("read back %.300s", fmt.Sprint(got))
	}
}

func TestSharedWriterOnASlowOutputLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const taps, each = 4, 50
		var file bytes.Buffer
		w := pcap.NewWriter(writerFunc(func(b []byte) (int, error) {
			time.Sleep(900 * time.Millisecond)
			return file.Write(b)
		}))
		var group sync.WaitGroup
		for range taps {
			group.Go(func() {
				for range each {
					w.Tap(large)
				}
			})
		}
		group.Wait()
		must(t, w.Flush())
		if got := len(read(t, &file)); got != taps*each {
			t.Errorf("%d packets, want %d", got, taps*each)
		}
	})
}

func TestStalledOutputCostsPacketsAndSaysHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 100
		var file bytes.Buffer
		resume := make(chan struct{})
		w := pcap.NewWriter(writerFunc(func(b []byte) (int, error) {
			<-resume
			return file.Write(b)
		}))
		for range count {
			w.Tap(large)
		}
		close(resume)
		err := w.Close()
		if want := fmt.Sprint(" ", count-len(read(t, &file)), " packets were left out"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Close gave %v, want %q", err, want)
		}
	})
}

func TestWriteErrorEndsTheCapture(t *testing.T) {
	full, writes := errors.New("full"), 0
	w := pcap.NewWriter(writerFunc(func([]byte) (int, error) {
		writes++
		return 0, full
	}))
	for range 100 {
		w.Tap(large)
	}
	if flushed, closed := w.Flush(), w.Close(); !errors.Is(flushed, full) || !errors.Is(closed, full) || writes != 1 {
		t.Errorf("after %d writes, Flush gave %v and Close %v", writes, flushed, closed)
	}
}

func TestOversizedPacketIsReported(t *testing.T) {
	w := pcap.NewWriter(io.Discard)
	w.Tap(packet("10.0.0.1:1", "10.0.0.2:2", 65508))
	if err := w.Close(); err == nil || !strings.Contains(err.Error(), "65508 bytes") {
		t.Errorf("Close gave %v", err)
	}
}
