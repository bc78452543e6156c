package engine_test

import (
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/test/sim"
)

func TestReorderingDoesNotEndSlowStart(t *testing.T) {
	took := func(seed uint64, link sim.Link) time.Duration {
		r := newRig(t, seed)
		a, b := r.add(), r.add()
		a.Link, b.Link = link, link
		a.transfer(b, 10<<20, time.Minute)
		return r.Elapsed()
	}
	inOrder := took(1, sim.Link{Delay: 50 * ms})
	for _, share := range []float64{0.01, 0.25, 0.75} {
		for seed := range uint64(5) {
			got := took(seed, sim.Link{Delay: 45 * ms, Reordering: share, Lateness: 5 * ms})
			if got > 2*inOrder {
				t.Errorf("seed %d: %v in order, and %v with a share of %v reordered", seed, inOrder, got, share)
			}
		}
	}
}

// Slow start ends by overflowing the queue, which leaves hundreds of holes at once.
func TestOnlyWhatTheNetworkDropsIsSentAgain(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.add(), r.add()
	bottleneck := &sim.Bottleneck{BitsPerSecond: 200e6, QueueBytes: 750 << 10}
	a.Link, b.Link = sim.Link{Delay: 15 * ms}, sim.Link{Delay: 15 * ms, Bottleneck: bottleneck}
	a.transfer(b, 64<<20, 4*time.Second)
	resent, discarded := int(a.stats().Retransmissions), b.stats().Drops[engine.DropOverflow]
	if bottleneck.Dropped < 200 || discarded > 0 || resent > bottleneck.Dropped*11/10 {
		t.Errorf("the network dropped %d packets and the receiver %d, and %d were sent again", bottleneck.Dropped, discarded, resent)
	}
}
