// Package medium is what the ways of moving packets have in common. A UDP socket, in
// package udp, is always there. Each faster way is a Medium, in a folder of its own, and
// package route chooses among them.
package medium

import (
	"net/netip"

	"github.com/srcp/srcp/internal/protocol/packet"
)

// Batch is the most datagrams that a Medium delivers at a time.
const Batch = 32

// Handler takes what arrives. It must be safe for concurrent use, may call the
// sending methods, and keeps nothing that it is given.
type Handler interface {
	Deliver(datagrams []packet.In)
	Report(fault *packet.Fault)
}

// Medium is one driver's use of a way that bypasses the socket. No method waits for
// the kernel or another process, except Close.
type Medium interface {
	Receiver
	Sender
	// Close releases everything. No other call may be in progress or follow.
	Close()
}

// Receiver is for one goroutine at a time, without the driver's lock.
type Receiver interface {
	// Poll delivers a batch if it sees one, and reports whether it did. It is for spinning
	// on. Unless thorough is set, it may leave out a system call that is seldom needed.
	Poll(thorough bool) bool
	// Drain delivers a batch, and reports whether more may be waiting. Unlike Poll, it
	// misses nothing that has arrived.
	Drain() (more bool)
	// Bypassed reports whether packets for the medium arrive by the socket for now.
	Bypassed() bool
}

// Sender needs the driver's lock.
type Sender interface {
	// Backlog is how many packets can wait unread, or zero if the rest go by the socket.
	Backlog() int
	// ZeroCopy reports whether packets cross the kernel without a copy.
	ZeroCopy() bool
	// Flush sends what is committed, and reports whether all has left.
	Flush() (done bool)
	// Watch says whether an arriving packet must wake someone, as it must at first.
	Watch(watch bool)
	// Observe takes the engine's totals.
	Observe(health packet.Health, inflow packet.Inflow)
	// Release undoes every Claim of a port.
	Release(port uint16)
}

// Hop is a Medium's way from one of our addresses to one of a peer's. It needs the driver's lock.
type Hop interface {
	Medium() Medium
	// Claim has the medium deliver a port's packets, and lets the port send. It may be
	// repeated, and must be if it reports false.
	Claim(port Port) bool
	// Reserve returns size bytes to build a packet in, or nil if there is no room.
	// Commit must follow.
	Reserve(size int) []byte
	Commit(localPort, remotePort uint16)
}

// Port is a bound UDP socket.
type Port struct {
	Number uint16
	Socket int
}

// Ends are the two addresses of a Hop.
type Ends struct{ Local, Remote netip.Addr }
