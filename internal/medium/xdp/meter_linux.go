package xdp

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
	// meterStep is how many bytes a Share counts by itself, which keeps the clock and a lock
	// away from round trips.
	meterStep = bulkBytes / hysteresis / 8
)

// meter tells bulk from other traffic.
type meter struct {
	load  packet.Inflow
	since time.Time
}

func (m *meter) add(in packet.Inflow) {
	m.load.Bytes += in.Bytes
	m.load.Bursts += in.Bursts
}

// due reports whether there is enough to judge, or has been enough time.
func (m *meter) due(now time.Time) bool {
	return m.load.Bytes >= bulkBytes || now.Sub(m.since) > bulkTime
}

// judge starts afresh, and reports whether the load, times leniency, was bulk.
func (m *meter) judge(now time.Time, leniency float64) (bulk bool) {
	bytes := float64(m.load.Bytes) * leniency
	fast := bytes >= bulkBytes*now.Sub(m.since).Seconds()/bulkTime.Seconds()
	long := bytes >= bulkBurst*float64(m.load.Bursts)
	*m = meter{since: now}
	return fast && long
}
