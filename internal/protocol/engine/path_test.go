package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/test/sim"
)

func TestSearchFindsABlackHolesSize(t *testing.T) {
	for _, limit := range []int{548, 700, 1199, 1300, 1471} {
		for _, late := range []bool{false, true} {
			t.Run(fmt.Sprintf("%d bytes, late %v", limit, late), func(t *testing.T) {
				r := newRig(t, 1)
				a, b := r.pair()
				if late {
					a.transfer(b, 1<<20, time.Second)
				}
				b.Link.MaxSize = limit
				a.transfer(b, 1<<20, time.Second)
				r.pass(time.Second)
				if size := a.only().PacketSize; size > limit || size < limit-8 {
					t.Errorf("the packet size is %d", size)
				}
			})
		}
	}
}

// On so slow a path, the search downwards from a jumbo frame takes over ten seconds.
func TestABlackHoleInterruptsTheSearchForALargerSize(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.add(), r.add()
	a.Device.MaxSize = 8972
	a.Reroute()
	b.Link.MaxSize, b.Link.Delay = 700, 50*ms
	a.post(b, 3000)
	r.until(6*time.Second, "message", func() bool { return b.messages == 1 })
}

func TestSearchIsNotMisledByBatches(t *testing.T) {
	const limit = 1472
	for name, batches := range map[string]sim.Batches{"exempt": sim.BatchesExempt, "taken whole": sim.BatchesWhole} {
		for _, late := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, late %v", name, late), func(t *testing.T) {
				r := newRig(t, 1)
				a, b := r.pair()
				a.Device.MaxSize, a.Device.FastPath = 8972, false
				a.Reroute()
				if late {
					a.transfer(b, 1<<20, time.Second)
				}
				b.Link.MaxSize, b.Link.Batches = limit, batches
				a.transfer(b, 1<<20, 100*ms)
				want := b.messages + 1
				a.post(b, 5000)
				r.until(100*ms, "single message", func() bool { return b.messages == want })
				r.pass(time.Second)
				if size := a.only().PacketSize; size > limit || size < limit-8 {
					t.Errorf("the packet size is %d", size)
				}
			})
		}
	}
}

func TestDeadFastPathIsLeftAndTakenAgain(t *testing.T) {
	for name, breakage := range map[string]func(a, b *node, dead bool){
		"packets vanish": func(a, b *node, dead bool) { a.Link.DeadFastPath, b.Link.DeadFastPath = dead, dead },
		"ring is stuck":  func(a, _ *node, dead bool) { a.Device.FastRingStuck = dead },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			a, b := r.pair()
			for _, want := range []packet.Medium{packet.XDP, packet.Socket, packet.XDP} {
				breakage(a, b, want == packet.Socket)
				if want == packet.XDP {
					r.pass(3 * time.Second)
				}
				start := r.Now()
				converse(a, b, 200, 64)
				if got, took := a.only().Medium, r.Now().Sub(start); got != want || took > 100*ms {
					t.Fatalf("the medium is %d after %v, want %d", got, took, want)
				}
			}
		})
	}
}

func TestGapBetweenMediaIsNotLoss(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	b.Device.Latency[packet.Socket] = 200 * us
	b.Link = sim.Link{Delay: 10 * us}
	for range 50 {
		a.post(b, 20_000)
		a.post(b, 64)
		r.pass(ms)
	}
	if s := b.only(); s.Received[packet.Socket].Packets < 100 || s.Received[packet.XDP].Packets < 25 {
		t.Fatalf("the media were not mixed: %+v", s.Received)
	}
	if n := a.only().Retransmissions; n > 0 || b.messages != 100 {
		t.Errorf("%d retransmissions and %d messages", n, b.messages)
	}
}
