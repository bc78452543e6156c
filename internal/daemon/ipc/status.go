package ipc

import (
	"net/netip"
	"time"
)

// Status is a snapshot of a daemon. Its JSON is what srcpd status --json prints,
// so fields may be added but never changed.
type Status struct {
	PID        int               `json:"pid"`
	Version    string            `json:"version"`
	Started    time.Time         `json:"started"`
	Socket     string            `json:"socket"`
	Interfaces []InterfaceStatus `json:"interfaces"`
	Workers    []WorkerStatus    `json:"workers"`
	// Clients are in order of arrival.
	Clients []ClientStatus `json:"clients"`
	// Totals covers present and past clients.
	Totals Counters `json:"totals"`
	// Refused counts all refusals, and Refusals holds the last few, oldest first.
	Refused  uint64    `json:"refused"`
	Refusals []Refusal `json:"refusals"`
	// RefusedPorts counts the ports that clients added in vain.
	RefusedPorts uint64 `json:"refused_ports"`
}

// InterfaceStatus describes an interface that the daemon was told to serve.
type InterfaceStatus struct {
	Name string `json:"name"`
	// Serving is set if it is attached and up. Otherwise Trouble says why not.
	Serving bool   `json:"serving"`
	Trouble string `json:"trouble"`

	// The rest is zero unless it is attached. AttachedTo is its own name, or a
	// macvlan's parent's. Mode is "driver" or "generic".
	AttachedTo string `json:"attached_to"`
	Mode       string `json:"mode"`
	ZeroCopy   bool   `json:"zero_copy"`
	Queues     int    `json:"queues"`
	// ReceiveDrops counts the frames that the kernel dropped because the daemon
	// was behind, and SendDrops those that the driver refused.
	ReceiveDrops uint64 `json:"receive_drops"`
	SendDrops    uint64 `json:"send_drops"`
}

// WorkerStatus describes a thread that moves packets.
type WorkerStatus struct {
	// CPU is the one that it is pinned to, or -1.
	CPU     int `json:"cpu"`
	Queues  int `json:"queues"`
	Clients int `json:"clients"`
}

// Process identifies whoever is at the other end of a connection. PID is zero
// for a process outside the daemon's PID namespace.
type Process struct {
	PID int `json:"pid"`
	UID int `json:"uid"`
	// User is the UID's name, or its number if it has none.
	User string `json:"user"`
}

// ClientStatus describes one attached endpoint or listener, or a process's dialled streams.
type ClientStatus struct {
	// ID is never reused by one daemon.
	ID uint64 `json:"id"`
	Process
	// Address and Port are those that its Request's socket is bound to. Port is zero if it is not.
	Address netip.Addr `json:"address"`
	Port    uint16     `json:"port"`
	// AddedPorts is how many other ports it has now.
	AddedPorts int       `json:"added_ports"`
	Since      time.Time `json:"since"`
	Counters
	Health
}

// Counters count the packets that pass the daemon, without UDP and IP headers.
// Sent and received are as the client sees them.
type Counters struct {
	PacketsSent     uint64 `json:"packets_sent"`
	BytesSent       uint64 `json:"bytes_sent"`
	PacketsReceived uint64 `json:"packets_received"`
	BytesReceived   uint64 `json:"bytes_received"`
	Drops           Drops  `json:"drops"`
}

// Drops counts the packets that the daemon discarded.
type Drops struct {
	// RingFull packets arrived for a client that was not reading.
	RingFull uint64 `json:"ring_full"`
	// Invalid ones did not fit the ring or the route, or were not SRCP.
	Invalid uint64 `json:"invalid"`
	// NoRoute ones were for a peer that the fast path did not reach just then,
	// or came from a peer under an IPsec policy.
	NoRoute uint64 `json:"no_route"`
	// NotOwner ones were to or from a port that the client had given up, or not added.
	NotOwner uint64 `json:"not_owner"`
}

// Health is what a client says of itself, over all its paths. The daemon cannot
// check it.
type Health struct {
	// Retransmissions counts packets, since the client bound its port.
	Retransmissions uint64 `json:"retransmissions"`
	// RoundTrip is the smoothed one to the peer that was measured last.
	RoundTrip time.Duration `json:"round_trip_ns"`
}

// Refusal is a client that was turned away or thrown out.
type Refusal struct {
	Time time.Time `json:"time"`
	Process
	Reason string `json:"reason"`
}
