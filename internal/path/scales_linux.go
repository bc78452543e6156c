//go:build linux && !android && !srcp_portable

package path

import (
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
)

const (
	// Traffic is bulk if bulkBytes come within bulkTime, which is 1.3 Gbit/s. Below that,
	// what the program costs hardly shows.
	bulkBytes, bulkTime = 16 << 20, 100 * time.Millisecond
	// Its bursts must also average bulkBurst. The program saves each some 3 µs, and adds
	// that much for every 64 KiB on veth, and for every few packets on a card.
	bulkBurst = 32 << 10
	// It stays bulk down to a quarter of either.
	hysteresis = 4
	// weighStep is how many bytes a Set counts by itself, which keeps the clock and a lock
	// away from round trips.
	weighStep = bulkBytes / hysteresis / 8
)

// scales tell bulk from other traffic.
type scales struct {
	load  packet.Inflow
	since time.Time
}

func (s *scales) add(in packet.Inflow) {
	s.load.Bytes += in.Bytes
	s.load.Bursts += in.Bursts
}

// due reports whether there is enough to judge, or has been enough time.
func (s *scales) due(now time.Time) bool {
	return s.load.Bytes >= bulkBytes || now.Sub(s.since) > bulkTime
}

// empty starts afresh, and reports whether the load, times leniency, was bulk.
func (s *scales) empty(now time.Time, leniency float64) (bulk bool) {
	bytes := float64(s.load.Bytes) * leniency
	fast := bytes >= bulkBytes*now.Sub(s.since).Seconds()/bulkTime.Seconds()
	long := bytes >= bulkBurst*float64(s.load.Bursts)
	*s = scales{since: now}
	return fast && long
}
