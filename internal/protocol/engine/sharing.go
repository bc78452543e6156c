package engine

import (
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// leastSharedRate is the packets within a second that repay setting up shared memory.
	leastSharedRate = 32
	// The wait between announcements doubles from minAnnounceGap, since most peers answer
	// at once or never.
	minAnnounceGap, maxAnnounceGap = time.Millisecond, 2 * time.Second
)

// sharing finds out whether a peer on this host can share memory. A busy side sets the flag
// SharedMemory, and the other answers with an Offer. What that holds is the Route's business.
type sharing struct {
	meter      rateMeter
	announceAt Time
	gap        time.Duration
	offerDue   bool
}

// announces reports whether to set the flag now, for a session that has carried traffic packets.
func (h *sharing) announces(now Time, traffic uint64) bool {
	if now < h.announceAt || h.meter.recent(now, traffic) < leastSharedRate {
		return false
	}
	h.gap = min(max(2*h.gap, minAnnounceGap), maxAnnounceGap)
	h.announceAt = now.Add(h.gap)
	return true
}

// transmitSharing needs no timer: a session that falls idle has no use for a link.
func (s *Session) transmitSharing(now Time) {
	p := &s.path
	if p.sharing.offerDue {
		p.sharing.offerDue = false
		if offer := p.route.Offer(); offer != nil {
			s.sendOnKernelLane(now, wire.TypeOffer, offer)
		}
	}
	if p.info.Medium == packet.Socket && p.sharing.announces(now, s.traffic()) && p.route.Offer() != nil {
		s.sendEmpty(now, packet.Kernel, wire.SharedMemory)
	}
}

// takeAnnouncement follows a packet with the flag SharedMemory.
func (s *Session) takeAnnouncement() {
	if s.path.info.MayShare {
		s.path.sharing.offerDue = true
		s.touch()
	}
}

func (s *Session) receiveOffer(a *arrival) {
	if p := &s.path; s.state == stateOpen && p.info.MayShare && a.header.ViaKernel && p.route.TakeOffer(a.body()) {
		p.sharing.offerDue = true
	}
}

// linkClosed asks through the kernel whether the peer is still there. If its port turns out to
// be closed too, that needs no further proof.
func (s *Session) linkClosed() {
	if s.state == stateOpen {
		s.life.linkClosed = true
		s.life.pingViaKernel()
		s.touch()
	}
}
