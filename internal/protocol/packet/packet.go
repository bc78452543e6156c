// Package packet is the one interface between the engine and whatever moves its
// packets: AF_XDP, srcpd, shared memory, a UDP socket or the simulator.
package packet

import (
	"errors"
	"net/netip"
	"time"
)

// ErrNoPath is wrapped by the error for a path that the user demanded and that
// cannot be set up.
var ErrNoPath = errors.New("path unavailable")

// ErrPending is from a Network that does not know yet whether a demanded path can be set up.
var ErrPending = errors.New("the route is being looked up")

// Addr names both ends of a conversation.
type Addr struct {
	// Local is our own address, or zero to let the kernel choose.
	Local  netip.Addr
	Remote netip.AddrPort
	// Port is our own. Dialled streams have one each.
	Port uint16
}

// Medium is what carried a packet between this process and the network.
type Medium uint8

// The media.
const (
	Socket Medium = iota
	XDP
	// Daemon is the rings to srcpd, and its AF_XDP.
	Daemon
	// SharedMemory is the rings to a process on this host.
	SharedMemory
	// Media is their number.
	Media
)

// String returns the name of the path that users know the medium by.
func (m Medium) String() string { return [...]string{"udp", "xdp", "daemon", "shm"}[m] }

// Health is what an engine says of its packets, for operators.
type Health struct {
	Retransmissions uint64
	// RoundTrip is the smoothed one of the session that was measured last.
	RoundTrip time.Duration
}

// Inflow counts the data that has come from peers whose Route is on XDP, by any medium.
type Inflow struct {
	Bytes uint64
	// Bursts counts the packets after which their sender had no more waiting.
	Bursts uint64
}

// In is a received datagram. It holds one packet, or several where a
// segmentation batch arrived whole.
type In struct {
	Addr
	// Data may be overwritten by the receiver, which must not keep it.
	Data   []byte
	Medium Medium
	// Congested is the ECN mark.
	Congested bool
	// Borrowed is set if Data is the sender's memory. It cannot be written, and may change at any moment.
	Borrowed bool
}

// Fault is word that a packet did not arrive, from ICMP or from our own kernel.
type Fault struct {
	Remote netip.AddrPort
	// Port is our own.
	Port uint16
	// Quote is the start of the packet.
	Quote []byte
	Err   error
	Kind  FaultKind
}

// FaultKind says how much a Fault means.
type FaultKind uint8

const (
	// Unreachable is trouble on the way, which may pass.
	Unreachable FaultKind = iota
	// PortClosed means that nothing listens at the far end.
	PortClosed
	// Unsendable means that our own kernel would not send the packet.
	Unsendable
	// Dropped is like Unsendable, but the cause may pass. It counts as loss.
	Dropped
	// LinkClosed means that the peer no longer shares memory, perhaps because it has died. There is no Quote.
	LinkClosed
)

// Lane is the engine's wish for how a packet travels.
type Lane uint8

const (
	// Kernel packets leave by the socket.
	Kernel Lane = iota
	// Direct packets take the fast path if there is one.
	Direct
	// Bulk packets are part of a batch, and take whichever is cheapest for that.
	Bulk
)

// Limits of a batch: a run of equal packets, its segments, that UDP_SEGMENT takes in one call.
const (
	MaxBatchPackets = 64
	MaxBatchBytes   = 65507
)

// Network sends the engine's packets. Like any network it may lose them. The
// engine calls it, and its Routes, from one goroutine at a time.
type Network interface {
	// Send queues a copy of a packet that belongs to no session, on the Kernel lane.
	Send(to Addr, packet []byte)
	// Route prepares for a session's packets. It never waits, and fails only with ErrNoPath
	// or ErrPending. After the second, the engine's Reroute must be called when the answer is known.
	Route(to Addr) (Route, error)
	// Capacity is how many bytes can arrive from each of so many senders, unread, before any is dropped.
	Capacity(senders int) int
	// Hasten starts to send what is queued. Flush must still follow.
	Hasten()
	// Flush sends what is queued. The Faults are valid until the next call of
	// any method. If again is set, some packets are still queued: call it soon.
	Flush() (faults []Fault, again bool)
}

// Route is the way to one peer.
type Route interface {
	// Info describes the route as it is now. It is cheap.
	Info() *RouteInfo
	// Reserve returns memory in which to build from one to most packets of size bytes,
	// back to back, or nil if there is no room for now. All of them must be built, and
	// Commit must follow before any other call.
	Reserve(lane Lane, size, most int) []byte
	// Commit queues the reserved packets and says what will carry them.
	Commit() Medium
	// Offer returns what the peer needs in order to share memory, or nil if it cannot yet. Like
	// TakeOffer, it is only for a route whose Info has MayShare.
	Offer() []byte
	// TakeOffer takes the peer's, and reports whether ours must be sent in return.
	TakeOffer(offer []byte) (counter bool)
	// Close releases the route. Packets already queued are still sent.
	Close()
}

// RouteInfo describes a Route. It is never modified, only replaced.
type RouteInfo struct {
	// MaxSize is the largest packet that can leave this host.
	MaxSize int
	// Medium carries the Direct lane.
	Medium Medium
	// Reason says why, for people.
	Reason string
	// SocketOnly is set if an IPsec policy covers the peer. Only the kernel can
	// enforce that, so the peer's packets must not be taken from another medium.
	SocketOnly bool
	// MayShare is set if the peer is on this host, and the user allows shared memory.
	MayShare bool
	// MaxInFlight, unless zero, is the most bytes of packets that the Medium holds.
	MaxInFlight int
}
