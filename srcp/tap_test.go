package srcp_test

import (
	"bytes"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/srcp"
)

// tapLog keeps what a tap is shown.
type tapLog struct {
	mu      sync.Mutex
	packets []srcp.Packet
}

func (l *tapLog) tap(p srcp.Packet) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p.Data = bytes.Clone(p.Data)
	l.packets = append(l.packets, p)
}

func (l *tapLog) all() []srcp.Packet {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.packets)
}

// wantAll checks the log of a closed endpoint against its counters.
func (l *tapLog) wantAll(t *testing.T, stats srcp.Stats, local, remote netip.AddrPort) {
	t.Helper()
	var sent, sentBytes, received uint64
	for _, p := range l.all() {
		var h wire.Header
		if h.Parse(p.Data) != nil || h.Length != len(p.Data) || !h.Keyed && !wire.ChecksumOK(p.Data) {
			t.Fatalf("not one whole packet: %.40x", p.Data)
		}
		switch [2]netip.AddrPort{p.From, p.To} {
		case [2]netip.AddrPort{local, remote}:
			sent, sentBytes = sent+1, sentBytes+uint64(len(p.Data))
		case [2]netip.AddrPort{remote, local}:
			received++
		default:
			t.Fatalf("a packet from %v to %v, not between %v and %v", p.From, p.To, local, remote)
		}
	}
	wantEqual(t, "packets sent", sent, stats.UDP.PacketsSent+stats.XDP.PacketsSent+stats.SHM.PacketsSent)
	wantEqual(t, "bytes sent", sentBytes, stats.UDP.BytesSent+stats.XDP.BytesSent+stats.SHM.BytesSent)
	// The counters leave out what is dropped.
	if counted := stats.UDP.PacketsReceived + stats.XDP.PacketsReceived + stats.SHM.PacketsReceived; received < counted {
		t.Errorf("the tap saw %d of the %d packets received", received, counted)
	}
}

func TestTapSeesEveryPacketOfWildcards(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			var clientLog, serverLog tapLog
			client, server := listenAt(t, ":0", srcp.Config{Tap: clientLog.tap}), listenAt(t, ":0", srcp.Config{Tap: serverLog.tap})
			from := netip.AddrPortFrom(netip.MustParseAddr(host), client.AddrPort().Port())
			to := netip.AddrPortFrom(from.Addr(), server.AddrPort().Port())
			go echo(server)
			roundTrips(t, client, to, 0, 100, 1<<20)
			must(t, client.Close())
			must(t, server.Close())
			clientLog.wantAll(t, client.Stats(), from, to)
			serverLog.wantAll(t, server.Stats(), to, from)
		})
	}
}

// Only a window that has grown wide has its packets built in runs.
func TestTapSeesEachPacketOfARun(t *testing.T) {
	var log tapLog
	a, b := listen(t, srcp.Config{Tap: log.tap}), listen(t, srcp.Config{Path: srcp.PathUDP})
	must(t, a.SendTo(noise(16<<20), b.AddrPort()))
	must(t, a.Close())
	log.wantAll(t, a.Stats(), a.AddrPort(), b.AddrPort())
}

func TestTapSeesTheTextOnlyWithoutAKey(t *testing.T) {
	const text = "for your eyes only"
	for _, key := range []srcp.Key{nil, srcp.NewKey()} {
		var log tapLog
		a, b := pair(t, srcp.Config{Key: key, Tap: log.tap})
		deliver(t, a, b.AddrPort(), text)
		expect(t, b, text)
		legible := slices.DeleteFunc(log.all(), func(p srcp.Packet) bool { return !bytes.Contains(p.Data, []byte(text)) })
		if key == nil && len(legible) < 2 || key != nil && len(legible) > 0 {
			t.Errorf("keyed %v: the text is in %d packets", key != nil, len(legible))
		}
	}
}

func TestTapSeesWhatIsNoPacket(t *testing.T) {
	var log tapLog
	ep, stranger := listen(t, srcp.Config{Tap: log.tap}), udpSocket(t)
	datagrams := []string{"", "junk", "\xc1\x00\xff\xff and shorter than it claims"}
	for i, text := range datagrams {
		_, err := stranger.WriteToUDPAddrPort([]byte(text), ep.AddrPort())
		must(t, err)
		eventually(t, "the tap is shown the datagram", func() bool { return len(log.all()) > i })
		wantEqual(t, "datagram", string(log.all()[i].Data), text)
	}
}
