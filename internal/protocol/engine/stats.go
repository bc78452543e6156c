package engine

import (
	"crypto/tls"
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// Traffic counts whole packets, without UDP and IP headers.
type Traffic struct{ Packets, Bytes uint64 }

func (t *Traffic) count(size int) {
	t.Packets++
	t.Bytes += uint64(size)
}

func (t *Traffic) add(other Traffic) {
	t.Packets += other.Packets
	t.Bytes += other.Bytes
}

// Drop is a reason to discard a received packet.
type Drop uint8

// The reasons.
const (
	// DropCorrupt is a packet that does not parse, or fails its checksum or tag.
	DropCorrupt Drop = iota
	// DropStray is a packet for no known session.
	DropStray
	// DropImpossible is an intact packet that no correct peer would send.
	DropImpossible
	// DropDuplicate is a packet that came twice or too late.
	DropDuplicate
	// DropOverflow is data that would make too many holes.
	DropOverflow
	// DropBlocked is a packet that bypassed a kernel which might have stopped it.
	DropBlocked
	drops
)

// Counters only grow.
type Counters struct {
	Sent, Received                 [packet.Media]Traffic
	MessagesSent, MessagesReceived uint64
	// DataPackets counts those sent with a payload, Retransmissions included.
	DataPackets, Retransmissions     uint64
	PiggybackedAcks, StandaloneAcks  uint64
	Pings                            uint64
	Drops                            [drops]uint64
	WindowBlocked, CongestionBlocked time.Duration
}

// Add adds other to c.
func (c *Counters) Add(other *Counters) {
	for medium := range packet.Media {
		c.Sent[medium].add(other.Sent[medium])
		c.Received[medium].add(other.Received[medium])
	}
	for reason, n := range other.Drops {
		c.Drops[reason] += n
	}
	c.MessagesSent += other.MessagesSent
	c.MessagesReceived += other.MessagesReceived
	c.DataPackets += other.DataPackets
	c.Retransmissions += other.Retransmissions
	c.PiggybackedAcks += other.PiggybackedAcks
	c.StandaloneAcks += other.StandaloneAcks
	c.Pings += other.Pings
	c.WindowBlocked += other.WindowBlocked
	c.CongestionBlocked += other.CongestionBlocked
}

// SessionStats is a session's counters and present state.
type SessionStats struct {
	Counters
	Peer   netip.AddrPort
	Medium packet.Medium
	Reason string
	// Key is the fingerprint of the key on which the session rests, and TLS is what Session.TLS returns.
	Key string
	TLS *tls.ConnectionState
	// RoundTrip is smoothed, and zero until measured.
	RoundTrip                    time.Duration
	PacketSize, CongestionWindow int
	SendQueue, ReceiveQueue      int
	Local                        netip.AddrPort
	Limit                        Limit
	// Loss is the share of the last few hundred packets sent that were lost.
	Loss float64
}

// totals returns the counters, with the one that the sender keeps for itself.
func (s *Session) totals() Counters {
	c := s.counters
	c.MessagesSent = uint64(s.out.messages)
	return c
}

// Stats describes the session.
func (s *Session) Stats(now Time) SessionStats {
	stats := SessionStats{
		Counters:         s.totals(),
		Peer:             s.addr.Remote,
		RoundTrip:        s.path.rtt.smoothed,
		PacketSize:       s.path.mtu.size,
		CongestionWindow: s.path.congestion.window,
		SendQueue:        s.out.queued(),
		ReceiveQueue:     s.in.queued(),
		Local:            netip.AddrPortFrom(s.addr.Local, s.addr.Port),
		Limit:            s.limit(now),
		Loss:             s.path.congestion.lossRate,
	}
	if stats.TLS = s.TLS(); s.trust != nil && s.trust.key != nil {
		stats.Key = s.trust.key.Fingerprint()
	}
	stats.Medium, stats.Reason = s.path.describe()
	s.out.stall.charge(now, &stats.Counters)
	return stats
}

// Stats describes an engine.
type Stats struct {
	// Counters covers everything since it began.
	Counters
	// Sessions are those that are live or have messages unread.
	Sessions []SessionStats
	// LastMedium and LastReason are those of the last session to go, if any has.
	LastMedium packet.Medium
	LastReason string
}

// Stats returns a snapshot.
func (e *Engine) Stats(now Time) Stats {
	e.applyDeferredAck()
	stats := Stats{Counters: e.counters, Sessions: make([]SessionStats, 0, e.held)}
	stats.LastMedium, stats.LastReason = e.lastMedium, e.lastReason
	for _, p := range e.peers {
		for _, s := range p.sessions {
			session := s.Stats(now)
			stats.Add(&session.Counters)
			stats.Sessions = append(stats.Sessions, session)
		}
	}
	return stats
}

// Health sums up retransmissions and round trips. It is cheap enough to call after every Transmit.
func (e *Engine) Health() packet.Health { return e.health }

// Inflow counts the data from peers whose route is on XDP. It is as cheap as Health.
func (e *Engine) Inflow() packet.Inflow { return e.inflow }

// noteInflow takes a packet with a payload.
func (s *Session) noteInflow(d *wire.Data) {
	if in := &s.engine.inflow; s.path.info.Medium == packet.XDP {
		if in.Bytes += uint64(len(d.Payload)); d.Flags&wire.More == 0 {
			in.Bursts++
		}
	}
}
