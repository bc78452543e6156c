//go:build linux

package testlan_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
)

// A sample, even duplicated, fits a default receive buffer. At even odds, the
// bounds are six standard deviations out.
const sample, fewestOfHalf, mostOfHalf = 100, 20, 80

// underFault runs f for each address family on a healthy LAN, and checks that
// Heal undoes whatever f did.
func underFault(t *testing.T, f func(*testlan.LAN, flow)) {
	t.Helper()
	lan := testlan.Bridged(t, 3)
	lan.Heal()
	eachFamily(t, lan.Hosts[2], lan.Hosts[1], func(flow flow) {
		f(lan, flow)
		lan.Heal()
		flow.expect(10, 1200, 10, 10)
	})
}

func TestFaultAppliesTheRule(t *testing.T) {
	underFault(t, func(lan *testlan.LAN, f flow) {
		lan.Fault(fmt.Sprintf("udp length %d drop", 8+50))
		f.expect(1, 50, 0, 0)
		f.expect(1, 51, 1, 1)
	})
}

func TestLose(t *testing.T) {
	underFault(t, func(lan *testlan.LAN, f flow) {
		lan.Lose(0)
		f.expect(sample, 1, sample, sample)
		lan.Lose(500)
		f.expect(sample, 1, fewestOfHalf, mostOfHalf)
		lan.Lose(1000)
		before := lan.Affected()
		f.expect(sample, 1, 0, 0)
		if n := lan.Affected() - before; n != sample {
			t.Errorf("%d frames were counted, want %d", n, sample)
		}
	})
}

func TestDuplicate(t *testing.T) {
	underFault(t, func(lan *testlan.LAN, f flow) {
		lan.Duplicate(500)
		f.expect(sample, 1, sample+fewestOfHalf, sample+mostOfHalf)
	})
}

func TestCorrupt(t *testing.T) {
	underFault(t, func(lan *testlan.LAN, f flow) {
		lan.Corrupt(500)
		want := make([]byte, 120)
		copy(want[100-8:], "\x5a\x5a")
		corrupt := 0
		for _, datagram := range f.carry(sample, len(want)) {
			if bytes.Equal(datagram, want) {
				corrupt++
			}
		}
		if corrupt < fewestOfHalf || corrupt > mostOfHalf {
			t.Errorf("%d of %d datagrams arrived corrupt, want about half", corrupt, sample)
		}
		f.expect(sample, 20, sample, sample)
	})
}

func TestBlackHole(t *testing.T) {
	underFault(t, func(lan *testlan.LAN, f flow) {
		headers := 20 + 8
		if f.to.LocalAddr().String()[0] == '[' {
			headers = 40 + 8
		}
		lan.BlackHole(1000)
		f.expect(1, 1000-headers, 1, 1)
		f.expect(1, 1001-headers, 0, 0)
	})
}

func TestCut(t *testing.T) {
	underFault(t, func(lan *testlan.LAN, f flow) {
		lan.Cut()
		f.expect(sample, 1, 0, 0)
	})
}

func TestBottleneckDelaysAndDrops(t *testing.T) {
	lan := testlan.Bridged(t, 2)
	a, b := lan.Hosts[0], lan.Hosts[1]
	towards, away := newFlow(t, a, b, b.IP4), newFlow(t, b, a, a.IP4)
	lan.Bottleneck(b, "800kbit", "20kb")

	// The burst and the queue hold about 35 of these, and the queue takes 200 ms to drain.
	const count, size = 70, 1000
	start := time.Now()
	towards.expect(count, size, 30, count-10)
	if took := time.Since(start) - quiet; took < 150*time.Millisecond {
		t.Errorf("the queue drained in %v, want about 200 ms", took)
	}
	away.expect(count, size, count, count)
}
