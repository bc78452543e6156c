package sim

import (
	"bytes"
	"math"
	"net/netip"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

const (
	sent = 10_000
	size = 1000
)

var stranger = netip.MustParseAddrPort("192.0.2.1:1")

// outcome is what became of the packets sent at one instant.
type outcome struct {
	arrived, damaged, marked, late int
	// last is when the last arrived.
	last time.Duration
}

func measure(w *World, h *Host, lane packet.Lane) (o outcome) {
	data, start := make([]byte, size), w.now
	for range sent {
		w.carry(w.copyOf(&Datagram{From: stranger, To: h.Addr, Data: data, lane: lane}))
	}
	for w.events.next() != engine.Never {
		e := w.events.take()
		o.arrived, o.last = o.arrived+1, e.at.Sub(start)
		if !bytes.Equal(e.datagram.Data, data) {
			o.damaged++
		}
		if e.datagram.congested {
			o.marked++
		}
		if o.last > h.Link.Delay && h.Link.Bottleneck == nil {
			o.late++
		}
	}
	return o
}

func TestLinksDoWhatTheySay(t *testing.T) {
	const ms, frame = time.Millisecond, size + FrameOverhead
	for name, c := range map[string]struct {
		link Link
		lane packet.Lane
		want outcome
	}{
		"delay":          {link: Link{Delay: ms}, want: outcome{arrived: sent, last: ms}},
		"loss":           {link: Link{Loss: 0.3}, want: outcome{arrived: 0.7 * sent}},
		"duplication":    {link: Link{Duplication: 0.5}, want: outcome{arrived: 1.5 * sent}},
		"corruption":     {link: Link{Corruption: 0.5}, want: outcome{arrived: sent, damaged: sent / 2}},
		"reordering":     {link: Link{Reordering: 0.5, Lateness: ms}, want: outcome{arrived: sent, late: sent / 2, last: ms}},
		"black hole":     {link: Link{MaxSize: size - 1}},
		"just fits":      {link: Link{MaxSize: size}, want: outcome{arrived: sent}},
		"dead fast path": {link: Link{DeadFastPath: true}, lane: packet.Direct},
		"around it":      {link: Link{DeadFastPath: true}, want: outcome{arrived: sent}},
		"bottleneck": {
			link: Link{Bottleneck: &Bottleneck{BitsPerSecond: 8 * frame * 1000, QueueBytes: 100 * frame, MarkBytes: 19 * frame}},
			want: outcome{arrived: 100, marked: 80, last: 100 * ms},
		},
	} {
		w := New(1)
		got := measure(w, w.AddHost(c.link), c.lane)
		if !near(got.arrived, c.want.arrived) || !near(got.damaged, c.want.damaged) || !near(got.marked, c.want.marked) ||
			!near(got.late, c.want.late) || !near(got.last, c.want.last) {
			t.Errorf("%s: got %+v, want about %+v", name, got, c.want)
		}
	}
}

func near[T int | time.Duration](got, want T) bool {
	return math.Abs(float64(got-want)) <= 0.03*float64(want)
}

func TestPartitionHeals(t *testing.T) {
	w := New(1)
	h := w.AddHost(Link{})
	w.Partition(stranger, h.Addr, time.Second)
	during := measure(w, h, packet.Kernel)
	w.Run(time.Second)
	if after := measure(w, h, packet.Kernel); during.arrived != 0 || after.arrived != sent {
		t.Errorf("%d packets arrived during the partition and %d after it", during.arrived, after.arrived)
	}
}

func TestStallPutsOffCallsInOrder(t *testing.T) {
	w := New(1)
	h := w.AddHost(Link{})
	var calls []byte
	for i := range byte(3) {
		h.After(time.Duration(3-i), func() { calls = append(calls, i) })
	}
	h.Stall(time.Second)
	if w.Run(time.Second - 1); len(calls) != 0 {
		t.Fatal("a stalled host ran")
	}
	if w.Run(1); !bytes.Equal(calls, []byte{2, 1, 0}) {
		t.Errorf("the calls were %v", calls)
	}
}
