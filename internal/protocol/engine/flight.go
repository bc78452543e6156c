package engine

import (
	"sort"
	"time"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// sentPacket is a packet that awaits acknowledgement. A ping has size zero.
type sentPacket struct {
	number number
	sentAt Time
	span   span
	size   int32
	// again marks a retransmission, and settled a packet delivered or lost.
	again, settled bool
}

// flight is the packets that are out, and what the peer last said of them.
type flight struct {
	packets    queue[sentPacket]
	bytes      int
	lastSentAt Time

	largest number
	ranges  []span
	marks   uint8
	// lossAt is when an overtaken packet has waited long enough to count as lost.
	lossAt Time
	// reorderWait is added to that wait until reorderLosses more have been lost.
	reorderWait   time.Duration
	reorderLosses int
	// recentLosses may yet turn out to be spurious, caused by reordering. The oldest is first.
	recentLosses []recentLoss
}

// recentLoss is the bytes of a packet that was taken for lost when last was the last one sent.
type recentLoss struct {
	span span
	last number
}

func (f *flight) add(p sentPacket) {
	f.packets.push(p)
	f.bytes += int(p.size)
	f.lastSentAt = p.sentAt
}

// covers reports whether the peer holds all of s.
func (f *flight) covers(s span, acked position) bool {
	if s.end <= acked {
		return true
	}
	i := sort.Search(len(f.ranges), func(i int) bool { return f.ranges[i].end >= s.end })
	return i < len(f.ranges) && f.ranges[i].start <= s.start
}

func (f *flight) empty() bool { return f.packets.len() == 0 }

// expand returns an acknowledgement's Largest at its full width.
func (f *flight) expand(d *wire.Data) number { return wire.Expand(d.Largest, f.largest) }

// plausible reports whether d names a packet from the last one acknowledged to the last one sent.
func (f *flight) plausible(d *wire.Data, last number) bool {
	largest := f.expand(d)
	return largest >= f.largest && largest <= last
}

// restartTimer has the next probe timeout count from now, though nothing may be sent.
func (f *flight) restartTimer(now Time) { f.lastSentAt = now }

// trim gives back the memory that an idle session does not need.
func (f *flight) trim() {
	f.packets.trim()
	f.recentLosses = nil
}

func (f *flight) discard() { *f = flight{} }
