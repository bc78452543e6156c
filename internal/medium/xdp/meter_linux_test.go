package xdp

import (
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
)

func TestMeterTellBulkFromOtherTraffic(t *testing.T) {
	for name, c := range map[string]struct {
		gbits         float64
		burst         uint64
		begun, goesOn bool
	}{
		"fast and long":        {20, 1 << 20, true, true},
		"just enough":          {1.4, 32 << 10, true, true},
		"a little slow":        {1.2, 1 << 20, false, true},
		"a little short":       {20, 16 << 10, false, true},
		"slow":                 {0.3, 1 << 20, false, false},
		"requests and replies": {20, 4 << 10, false, false},
	} {
		step := packet.Inflow{Bytes: meterStep, Bursts: meterStep / c.burst}
		gap := time.Duration(meterStep * 8 / c.gbits)
		start := time.Unix(1, 0)
		attached, suspended := meter{}, meter{since: start}
		now, begun := start, false
		for ; now.Sub(start) < 3*bulkTime; now = now.Add(gap) {
			attached.add(step)
			suspended.add(step)
			begun = attached.due(now) && attached.judge(now, 1) || begun
		}
		if goesOn := suspended.judge(now, hysteresis); begun != c.begun || goesOn != c.goesOn {
			t.Errorf("%s: begun is %v and goesOn %v", name, begun, goesOn)
		}
		if suspended.judge(now.Add(bulkTime), hysteresis) {
			t.Errorf("%s: it goes on in silence", name)
		}
	}
}

func TestOneShortTransferIsNotBulk(t *testing.T) {
	var s meter
	now := time.Unix(1, 0)
	for range bulkBytes/meterStep - 1 {
		s.add(packet.Inflow{Bytes: meterStep})
		if now = now.Add(100 * time.Microsecond); s.due(now) && s.judge(now, 1) {
			t.Fatal("it counts as bulk")
		}
	}
}
