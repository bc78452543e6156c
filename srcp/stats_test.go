package srcp_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/srcp"
)

func wantPositive[T ~int | ~int64 | ~uint64](t *testing.T, what string, value T) {
	t.Helper()
	if value <= 0 {
		t.Errorf("%s is %v", what, value)
	}
}

func TestStatsOfAConversation(t *testing.T) {
	a, b := pair(t, srcp.Config{Path: srcp.PathUDP})
	text, err := json.Marshal(a.Stats())
	must(t, err)
	wantText(t, string(text), `"peers":[]`)
	wantEqual(t, "the first counters", a.Stats().Counters, srcp.Counters{})

	go echo(b)
	eventually(t, "an acknowledgement rides on data", func() bool {
		// Back to back: after a pause, the acknowledgement has already left alone.
		roundTrips(t, a, b.AddrPort(), slices.Repeat([]int{1000}, 100)...)
		return a.Stats().PiggybackedAcks > 0
	})
	eventually(t, "the last reply is acknowledged alone", func() bool { return b.Stats().SendQueue == 0 })
	stats := a.Stats()
	peer := stats.Peers[0]
	wantEqual(t, "the peer", peer.Peer, b.AddrPort())
	wantEqual(t, "the path", stats.Path, srcp.PathUDP)
	wantEqual(t, "the peer's reason", peer.Reason, "UDP was asked for")
	wantEqual(t, "the mean round trip", stats.RoundTrip, peer.RoundTrip)
	wantEqual(t, "the traffic by AF_XDP", stats.XDP, srcp.Traffic{})
	wantEqual(t, "the replies", stats.MessagesReceived, stats.MessagesSent)
	wantPositive(t, "RoundTrip", peer.RoundTrip)
	wantPositive(t, "PacketSize", peer.PacketSize)
	wantPositive(t, "CongestionWindow", peer.CongestionWindow)
	wantPositive(t, "StandaloneAcks", peer.StandaloneAcks)
	if sent, udp := peer.MessagesSent, peer.UDP; sent == 0 || min(peer.DataPackets, udp.PacketsSent, udp.PacketsReceived, udp.BytesSent/1000, udp.BytesReceived/1000) < sent {
		t.Errorf("too little traffic for the messages: %+v", peer)
	}

	must(t, a.Close())
	after := a.Stats()
	wantEqual(t, "the peers after Close", len(after.Peers), 0)
	wantEqual(t, "the messages after Close", after.MessagesSent, stats.MessagesSent)
	wantEqual(t, "the reason after Close", after.Reason, peer.Reason)
}

func TestStatsOfAStuckPeer(t *testing.T) {
	a, b := pair(t, srcp.Config{KeepAlive: moment})
	fill(t, a, b.AddrPort())
	stats := a.Stats()
	wantPositive(t, "SendQueue", stats.SendQueue)
	wantEqual(t, "the peer's SendQueue", stats.Peers[0].SendQueue, stats.SendQueue)
	wantPositive(t, "ReceiveQueue", b.Stats().ReceiveQueue)
	wantPositive(t, "the peer's ReceiveQueue", b.Stats().Peers[0].ReceiveQueue)
	eventually(t, "WindowBlocked and Pings grow", func() bool {
		now := a.Stats()
		return now.WindowBlocked > stats.WindowBlocked && now.Pings > stats.Pings
	})
}

func TestStatsListPeersInOrder(t *testing.T) {
	ep := listen(t, srcp.Config{})
	for range 8 {
		send(t, ep, silentPort(t), "hello")
	}
	peers := ep.Stats().Peers
	wantEqual(t, "the number of peers", len(peers), 8)
	for i := range peers[1:] {
		wantEqual(t, "the order", peers[i].Peer.Compare(peers[i+1].Peer), -1)
	}
}

// rewrite forwards each data packet that has a payload after forgeries made from it.
func rewrite(forgeries int, change func(i int, h *wire.Header, d *wire.Data)) tamper {
	return func(packet []byte, forward func([]byte)) {
		for i := range forgeries {
			var h wire.Header
			var d wire.Data
			if h.Parse(packet) != nil || h.Type != wire.TypeData || d.Parse(h.Body(packet)) != nil || len(d.Payload) == 0 {
				break
			}
			change(i, &h, &d)
			forged := append(d.Append(make([]byte, wire.HeaderSize)), make([]byte, wire.ChecksumSize)...)
			h.Length = len(forged)
			h.Put(forged)
			wire.PutChecksum(forged)
			forward(forged)
		}
		forward(packet)
	}
}

func TestStatsOfABadNetwork(t *testing.T) {
	for name, c := range map[string]struct {
		tamper tamper
		moved  func(sender, receiver srcp.Stats) bool
	}{
		"CongestionBlocked": {dropAll, func(s, _ srcp.Stats) bool { return s.CongestionBlocked > 0 }},
		"Retransmissions": {func(packet []byte, forward func([]byte)) {
			if len(packet) < 500 {
				forward(packet)
			}
		}, func(s, _ srcp.Stats) bool { return s.Retransmissions > 0 }},
		"Corrupt": {func(packet []byte, forward func([]byte)) {
			packet[len(packet)-1]++
			forward(packet)
		}, func(_, r srcp.Stats) bool { return r.Drops.Corrupt > 0 }},
		"Duplicate": {
			rewrite(1, func(int, *wire.Header, *wire.Data) {}),
			func(_, r srcp.Stats) bool { return r.Drops.Duplicate > 0 },
		},
		"Stray": {
			rewrite(1, func(_ int, h *wire.Header, _ *wire.Data) { h.Session++ }),
			func(_, r srcp.Stats) bool { return r.Drops.Stray > 0 },
		},
		"Impossible": {
			rewrite(1, func(_ int, _ *wire.Header, d *wire.Data) { d.Received += 1 << 20 }),
			func(_, r srcp.Stats) bool { return r.Drops.Impossible > 0 },
		},
		"Overflow": {
			// Every other byte of a packet, each alone, leaves too many holes.
			rewrite(10*wire.MaxRanges, func(i int, h *wire.Header, d *wire.Data) {
				h.Number -= 2 // Only the newest number is known to be a repeat.
				at := min(2*i+1, len(d.Payload)-1)
				d.Position, d.Payload = d.Position+wire.Low(at), d.Payload[at:at+1]
			}),
			func(_, r srcp.Stats) bool { return r.Drops.Overflow > 0 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t, srcp.Config{})
			r := newRelay(t, b.AddrPort())
			deliver(t, a, r.addr, "open")
			expect(t, b, "open")
			r.set(c.tamper)
			msg := noise(1 << 20)
			must(t, a.SendTo(msg, r.addr))
			eventually(t, name+" moves", func() bool { return c.moved(a.Stats(), b.Stats()) })
			r.heal()
			loan, err := b.Borrow(patient(t))
			must(t, err)
			wantEqual(t, "intact", bytes.Equal(loan.Data, msg), true)
		})
	}
}
