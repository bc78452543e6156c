package engine_test

import (
	"fmt"
	"math"
	"net/netip"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/sim"
)

// converse has a and b answer each other's messages until a has read count.
func converse(a, b *node, count, size int) {
	count += a.messages
	b.onMessage = func(*engine.Session, []byte) { b.send(a, size) }
	a.onMessage = func(*engine.Session, []byte) {
		if a.messages < count {
			a.send(b, size)
		}
	}
	a.post(b, size)
	a.rig.until(time.Minute, "end of the conversation", func() bool { return a.messages == count })
}

func TestRepliesCarryTheAcknowledgements(t *testing.T) {
	for _, size := range []int{0, 64, 1400, 8000} {
		a, b := newRig(t, 1).pair()
		const trips = 5000
		converse(a, b, trips, size)
		empty := a.stats().StandaloneAcks + b.stats().StandaloneAcks + a.stats().Pings + b.stats().Pings
		t.Logf("%d bytes: %d empty packets for %d messages", size, empty, 2*trips)
		if empty >= 2*trips/100 {
			t.Errorf("%d bytes: want under 1 standalone ACK per 100 messages", size)
		}
	}
}

func TestBulkIsAcknowledgedInGroups(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	const total = 32 << 20
	start := r.Now()
	a.transfer(b, total, time.Second)
	data, acks, rate := a.stats().DataPackets, b.stats().StandaloneAcks+b.stats().Pings, total*8/r.Now().Sub(start).Seconds()
	t.Logf("%d ACKs for %d data packets at %.2f Gbit/s", acks, data, rate/1e9)
	if acks*8 > data || rate < 9e9 || a.stats().Retransmissions > 0 {
		t.Error("want at most 1 ACK per 8 data packets, 9 Gbit/s of 10, and nothing sent twice")
	}
}

func TestBurstsArePackedAndHeldBriefly(t *testing.T) {
	const count, transit = 100, 20 * us
	packets := func(noHold bool) uint64 {
		r := newRig(t, 1)
		a, b := r.pair(func(c *engine.Config) { c.NoHold = noHold })
		before := a.stats().DataPackets
		a.post(b, 64)
		if a.stats().DataPackets != before+1 {
			t.Error("a single message was held")
		}
		for range count - 1 {
			a.post(b, 64)
		}
		r.until(engine.HoldTime+transit, "held message", func() bool { return b.messages == count })
		return a.stats().DataPackets - before
	}
	if held, unheld := packets(false), packets(true); held > 10 || unheld != count {
		t.Errorf("%d messages took %d packets with holding and %d without", count, held, unheld)
	}
}

func TestTailProbeRepairsALoneMessage(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	converse(a, b, 20, 64)
	r.pass(10 * ms)
	b.onMessage, b.messages = nil, 0
	r.Drop = func(*sim.Datagram) bool { return true }
	a.post(b, 64)
	r.Drop = nil
	start := r.Now()
	r.until(ms, "repair", func() bool { return b.messages == 1 })
	t.Logf("repaired after %v", r.Now().Sub(start))
	if n := a.stats().Retransmissions; n != 1 {
		t.Errorf("%d retransmissions, want 1", n)
	}
}

func TestTransferUnderLoss(t *testing.T) {
	for _, c := range []struct {
		loss  float64
		limit time.Duration
	}{{0.01, 10 * ms}, {0.1, 200 * ms}, {0.3, 3 * time.Second}} {
		t.Run(fmt.Sprint(c.loss), func(t *testing.T) {
			r := newRig(t, 1)
			a, b := r.pair()
			a.Link.Loss, b.Link.Loss = c.loss, c.loss
			const total = 8 << 20
			start := r.Now()
			a.transfer(b, total, c.limit)
			s := a.only()
			repeated := float64(s.Retransmissions) / float64(s.DataPackets)
			t.Logf("%.0f Mbit/s, %.1f%% retransmitted", total*8e-6/r.Now().Sub(start).Seconds(), 100*repeated)
			if repeated > 1.3*c.loss {
				t.Error("much more was sent again than was lost")
			}
			if s.PacketSize != a.Device.MaxSize {
				t.Errorf("plain loss left the packet size at %d", s.PacketSize)
			}
		})
	}
}

func TestIncast(t *testing.T) {
	const senders, rate, span = 16, 200e6, 2 * time.Second
	for _, marks := range []int{0, 20 << 10} {
		r := newRig(t, 1)
		sink := r.add()
		sink.Link.Bottleneck = &sim.Bottleneck{BitsPerSecond: rate, QueueBytes: 64 << 10, MarkBytes: marks}
		shares := map[netip.AddrPort]float64{}
		sink.onMessage = func(s *engine.Session, msg []byte) { shares[s.Addr().Remote] += float64(len(msg)) }
		var sources []*node
		for range senders {
			source := r.add(func(c *engine.Config) { c.MaxMemory = 256 << 10 })
			source.pour(sink, math.MaxInt, 16<<10)
			sources = append(sources, source)
		}
		r.pass(span)

		var sum, squares, sent, repeated float64
		for _, source := range sources {
			share, s := shares[source.Addr], source.stats()
			sum, squares = sum+share, squares+share*share
			sent, repeated = sent+float64(s.DataPackets), repeated+float64(s.Retransmissions)
		}
		goodput, fairness := sum*8/span.Seconds()/rate, sum*sum/senders/squares
		t.Logf("ECN %v: goodput %.1f%%, fairness %.3f, %.2f%% retransmitted", marks > 0, 100*goodput, fairness, 100*repeated/sent)
		if goodput < 0.9 || fairness < 0.9 || repeated/sent >= 0.05 {
			t.Error("want 90% goodput, fairness 0.9 and under 5% retransmitted")
		}
	}
}

func TestLargeMessagesTakeTurnsForMemory(t *testing.T) {
	const senders, size = 8, engine.MaxWindow + 1<<20
	r := newRig(t, 1)
	sink := r.add(func(c *engine.Config) { c.MaxMemory, c.MaxMessage = 1<<20, size })
	sink.deaf = true
	for range senders {
		r.add().post(sink, size)
	}
	r.pass(100 * ms)
	held := 0
	for _, s := range sink.stats().Sessions {
		held += s.ReceiveQueue
	}
	if held < size || held > size+1<<20+senders*engine.InitialCredit {
		t.Errorf("the reader holds %d bytes, want one message and the initial credits", held)
	}
	small := r.add()
	small.post(sink, 1000)
	r.until(ms, "room for a small message", func() bool { return small.session(sink).Unacknowledged() == 0 })
	sink.deaf = false
	sink.Do(sink.turn)
	r.until(time.Second, "delivery", func() bool { return sink.messages == senders+1 })
}

func TestIdleCreditIsYielded(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	var window uint32
	r.Tap = func(d *sim.Datagram) {
		var data wire.Data
		if h := d.Header(); d.From == b.Addr && h.Type == wire.TypeData && data.Parse(h.Body(d.Data)) == nil {
			window = data.Window
		}
	}
	a.transfer(b, 4<<20, time.Second)
	if r.pass(10 * ms); window <= engine.InitialCredit {
		t.Fatalf("a transfer left a window of only %d", window)
	}
	if r.pass(2 * time.Second); window != engine.InitialCredit {
		t.Errorf("an idle session has a window of %d", window)
	}
	a.transfer(b, 4<<20, 10*ms)
}

func TestStoppedReaderIsNotDead(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	b.deaf = true
	const count = 500
	a.pour(b, count, 32<<10)
	r.pass(10 * time.Minute)
	if s := a.only(); s.WindowBlocked < 9*time.Minute || s.Pings > 1000 {
		t.Errorf("blocked for %v, with %d pings", s.WindowBlocked, s.Pings)
	}
	b.deaf = false
	b.Do(b.turn)
	r.until(50*ms, "delivery", func() bool { return b.messages == count })
}

func TestStuckPeerHoldsUpNoOther(t *testing.T) {
	r := newRig(t, 1)
	a, stuck, other := r.add(func(c *engine.Config) { c.MaxMemory = 1 << 20 }), r.add(), r.add()
	stuck.deaf = true
	a.pour(stuck, math.MaxInt, 32<<10)
	r.pass(100 * ms)
	if queued := a.only().SendQueue; queued < a.config.MaxMemory/3 {
		t.Fatalf("the stuck peer has only %d bytes queued", queued)
	}
	a.transfer(other, 4<<20, 100*ms)
}

func TestASmallMessagePassesBulkToAnotherPeer(t *testing.T) {
	r := newRig(t, 1)
	sender, bulk := r.pair()
	other := r.add()
	sender.post(other, 1)
	sender.pour(bulk, 1000, 1<<20)
	r.pass(20 * ms)
	before := bulk.bytes
	sender.post(other, 64)
	r.until(15*us, "small message", func() bool { return other.messages == 2 })
	if r.pass(10 * ms); bulk.bytes == before {
		t.Fatal("the bulk was not flowing")
	}
}

// The pacer would spread a window over that time, and wait for a timer each packet.
func TestOurOwnAbsenceIsNoRoundTrip(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	for range 20 {
		a.post(b, 64)
		a.Stall(30 * ms)
		r.pass(40 * ms)
	}
	if rtt := a.session(b).Stats(r.Now()).RoundTrip; rtt > ms {
		t.Errorf("the round trip is taken to be %v", rtt)
	}
}

func TestNoAllocationOnceWarm(t *testing.T) {
	for name, options := range map[string][]option{"plain": nil, "keyed": {withKey(1)}} {
		for _, size := range []int{64, 100_000} {
			r := newRig(t, 1)
			a, b := r.pair(options...)
			b.onMessage = func(*engine.Session, []byte) { b.send(a, size) }
			a.onMessage = func(*engine.Session, []byte) { a.send(b, size) }
			a.post(b, size)
			// AllocsPerRun warms up with a run of its own, and one run keeps the count exact.
			allocations := testing.AllocsPerRun(1, func() { r.Run(30 * ms) })
			if trips := a.messages / 2; allocations > 0 || trips < 100 {
				t.Errorf("%s, %d bytes: %v allocations in %d round trips", name, size, allocations, trips)
			}
		}
	}
}

func TestInflowTellsBurstsOnlyFromPeersOnXDP(t *testing.T) {
	for _, fastPath := range []bool{false, true} {
		r := newRig(t, 1)
		a, b := r.add(), r.add()
		b.Stop()
		b.Device.FastPath = fastPath
		b.start()
		for _, size := range []int{100, 100_000, 100} {
			// The last is handed straight to a polling reader.
			if b.messages == 2 {
				b.Engine.Expect(size)
			}
			a.post(b, size)
			r.pass(10 * ms)
		}
		var want packet.Inflow
		if fastPath {
			want = packet.Inflow{Bytes: 101 + 100_003 + 101, Bursts: 3}
		}
		if got := b.Engine.Inflow(); got != want || !b.Engine.DeliveredDirectly() {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
