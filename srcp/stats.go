package srcp

import (
	"net/netip"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// Stats is a snapshot of an endpoint, listener or stream. In JSON, durations are
// nanoseconds.
type Stats struct {
	// Path is PathXDP, PathDaemon or PathSHM if any peer is on it, and otherwise PathUDP.
	// Reason is that peer's. With no peers, they are the last one's, or empty.
	Path   Path   `json:"path"`
	Reason string `json:"reason"`
	// Counters are totals, over present and past peers.
	Counters
	// RoundTrip is the mean of the peers'.
	RoundTrip time.Duration `json:"round_trip_ns"`
	// SendQueue and ReceiveQueue are the sums of the peers'.
	SendQueue    int `json:"send_queue_bytes"`
	ReceiveQueue int `json:"receive_queue_bytes"`
	// Peers has an entry for each session that is live or has messages unread,
	// in order of address.
	Peers []PeerStats `json:"peers"`

	// Refusals counts the peers that this side has turned away, and Refused has the latest
	// 64 pairs of host and cause, newest first. A stream's Stats have neither.
	Refusals map[RefusalCause]uint64 `json:"refusals,omitempty"`
	Refused  []Refusal               `json:"refused,omitempty"`
	// FileError says why a key or certificate file cannot be used, while its last good contents apply.
	FileError string `json:"file_error,omitempty"`
}

// PeerStats describes the session with one peer.
type PeerStats struct {
	Peer netip.AddrPort `json:"peer"`
	// Key is the Fingerprint of the key on which the session rests: the earliest of this
	// side's that the peer holds too. Identity is the peer's, with TLS.
	Key      string `json:"key,omitempty"`
	Identity string `json:"identity,omitempty"`
	// Path is what carries this side's packets, and Reason says why.
	Path   Path   `json:"path"`
	Reason string `json:"reason"`
	Counters
	// RoundTrip is smoothed, and zero until it has been measured.
	RoundTrip time.Duration `json:"round_trip_ns"`
	// SendQueue is the bytes not yet acknowledged, and ReceiveQueue those not yet read.
	SendQueue    int `json:"send_queue_bytes"`
	ReceiveQueue int `json:"receive_queue_bytes"`
	// PacketSize is the largest UDP payload known to reach the peer, and
	// CongestionWindow the bytes that may be in flight to it.
	PacketSize       int `json:"packet_size"`
	CongestionWindow int `json:"congestion_window_bytes"`
}

// Counters only grow.
type Counters struct {
	// These count what went through the socket, through this process's AF_XDP, through
	// srcpd, and through shared memory.
	UDP    Traffic `json:"udp"`
	XDP    Traffic `json:"xdp"`
	Daemon Traffic `json:"daemon"`
	SHM    Traffic `json:"shm"`

	// MessagesSent counts those queued, and MessagesReceived those that have arrived whole.
	MessagesSent     uint64 `json:"messages_sent"`
	MessagesReceived uint64 `json:"messages_received"`
	// DataPackets counts the packets sent with data, and Retransmissions those of
	// them whose data had been sent before.
	DataPackets     uint64 `json:"data_packets"`
	Retransmissions uint64 `json:"retransmissions"`
	// PiggybackedAcks counts the acknowledgements that were owed and rode on
	// data, and StandaloneAcks those that needed a packet of their own.
	PiggybackedAcks uint64 `json:"piggybacked_acks"`
	StandaloneAcks  uint64 `json:"standalone_acks"`
	// Pings counts tail probes, keepalives, and news of a window that has reopened.
	Pings uint64 `json:"pings"`

	Drops Drops `json:"drops"`
	// WindowBlocked is how long data waited for the peer to make room, and
	// CongestionBlocked how long for the network.
	WindowBlocked     time.Duration `json:"window_blocked_ns"`
	CongestionBlocked time.Duration `json:"congestion_blocked_ns"`
}

// Traffic counts SRCP packets, without their UDP and IP headers.
type Traffic struct {
	PacketsSent     uint64 `json:"packets_sent"`
	BytesSent       uint64 `json:"bytes_sent"`
	PacketsReceived uint64 `json:"packets_received"`
	BytesReceived   uint64 `json:"bytes_received"`
}

// Drops counts the received packets that were discarded. Those lost before they
// reach the process show as the sender's Retransmissions.
type Drops struct {
	// Corrupt packets did not parse, or failed their checksum or authentication.
	Corrupt uint64 `json:"corrupt"`
	// Stray packets were for no known session.
	Stray uint64 `json:"stray"`
	// Impossible packets were intact, but acknowledged or carried what no correct
	// peer would.
	Impossible uint64 `json:"impossible"`
	// Duplicate packets brought nothing new.
	Duplicate uint64 `json:"duplicate"`
	// Overflow packets came while too many others were missing.
	Overflow uint64 `json:"overflow"`
	// Blocked packets bypassed the kernel while a firewall or an IPsec policy
	// might have stopped them there.
	Blocked uint64 `json:"blocked"`
}

// Stats returns a snapshot, in time that grows with the number of peers. It also
// works after Close.
func (e *Endpoint) Stats() Stats { return e.node.stats() }

// Stats returns a snapshot of the listener and its streams.
func (l *Listener) Stats() Stats { return l.node.stats() }

// Stats returns a snapshot of the stream, as its one peer. It also works after Close.
func (c *Conn) Stats() Stats {
	c.node.Lock()
	session := c.session.Stats(clock())
	c.node.Unlock()
	return c.node.summarise(&engine.Stats{Counters: session.Counters, Sessions: []engine.SessionStats{session}}, Stats{})
}

func (n *node) stats() (stats Stats) {
	n.Lock()
	from := n.Engine.Stats(clock())
	n.refusals.describe(&stats)
	n.Unlock()
	return n.summarise(&from, stats)
}

// summarise completes stats.
func (n *node) summarise(from *engine.Stats, stats Stats) Stats {
	stats.Counters, stats.Peers = counters(&from.Counters), make([]PeerStats, len(from.Sessions))
	if err := n.credentials.trouble(); err != nil {
		stats.FileError = err.Error()
	}
	for i := range from.Sessions {
		stats.Peers[i] = peerStats(&from.Sessions[i])
	}
	slices.SortStableFunc(stats.Peers, func(a, b PeerStats) int { return a.Peer.Compare(b.Peer) })

	if from.LastReason != "" {
		stats.Path, stats.Reason = pathOf(from.LastMedium), from.LastReason
	}
	var measured time.Duration
	for i := range stats.Peers {
		p := &stats.Peers[i]
		if i == 0 || p.Path != PathUDP && stats.Path == PathUDP {
			stats.Path, stats.Reason = p.Path, p.Reason
		}
		stats.SendQueue += p.SendQueue
		stats.ReceiveQueue += p.ReceiveQueue
		if p.RoundTrip > 0 {
			stats.RoundTrip += p.RoundTrip
			measured++
		}
	}
	stats.RoundTrip /= max(measured, 1)
	return stats
}

func peerStats(s *engine.SessionStats) PeerStats {
	return PeerStats{
		Peer: s.Peer, Key: s.Key, Identity: Identity(s.TLS), Path: pathOf(s.Medium), Reason: s.Reason, Counters: counters(&s.Counters),
		RoundTrip: s.RoundTrip, SendQueue: s.SendQueue, ReceiveQueue: s.ReceiveQueue,
		PacketSize: s.PacketSize, CongestionWindow: s.CongestionWindow,
	}
}

func pathOf(m packet.Medium) Path { return Path(m.String()) }

func counters(c *engine.Counters) Counters {
	traffic := func(m packet.Medium) Traffic {
		return Traffic{c.Sent[m].Packets, c.Sent[m].Bytes, c.Received[m].Packets, c.Received[m].Bytes}
	}
	return Counters{
		UDP: traffic(packet.Socket), XDP: traffic(packet.XDP), Daemon: traffic(packet.Daemon), SHM: traffic(packet.SharedMemory),
		MessagesSent: c.MessagesSent, MessagesReceived: c.MessagesReceived,
		DataPackets: c.DataPackets, Retransmissions: c.Retransmissions,
		PiggybackedAcks: c.PiggybackedAcks, StandaloneAcks: c.StandaloneAcks, Pings: c.Pings,
		Drops: Drops{
			Corrupt: c.Drops[engine.DropCorrupt], Stray: c.Drops[engine.DropStray],
			Impossible: c.Drops[engine.DropImpossible], Duplicate: c.Drops[engine.DropDuplicate],
			Overflow: c.Drops[engine.DropOverflow], Blocked: c.Drops[engine.DropBlocked],
		},
		WindowBlocked: c.WindowBlocked, CongestionBlocked: c.CongestionBlocked,
	}
}
