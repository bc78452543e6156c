//go:build linux && !android && !srcp_portable

package path

import (
	"time"

	"github.com/srcp/srcp/internal/packet"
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
	load  packet.Intake
	since time.Time
}

func (s *scales) add(in packet.Intake) {
	s.load.Bytes += in.Bytes
	s.load.Bursts += in.Bursts
}

// begun reports whether bulk has begun. It is asked after each add.
func (s *scales) begun(now time.Time) bool {
	return (s.load.Bytes >= bulkBytes || now.Sub(s.since) > bulkTime) && s.read(now, 1)
}

// goesOn reports whether what came since the last answer was still bulk.
func (s *scales) goesOn(now time.Time) bool { return s.read(now, hysteresis) }

// read empties the scales, and reports whether they held one part in so many of what makes bulk.
func (s *scales) read(now time.Time, parts float64) bool {
	bytes, bursts, periods := float64(s.load.Bytes), float64(s.load.Bursts), now.Sub(s.since).Seconds()/bulkTime.Seconds()
	*s = scales{since: now}
	return bytes*parts >= max(periods*bulkBytes, bursts*bulkBurst)
}
