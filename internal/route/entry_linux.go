package route

import (
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/medium/srcpd"
	"github.com/srcp/srcp/internal/protocol/packet"
)

const (
	// refreshGap is the least time between two looks at a route. A busy host
	// changes some neighbour entry all the time.
	refreshGap = 20 * time.Millisecond
	// refreshAge is the most, while the route is in use. It catches what the
	// kernel does not announce: a learnt MTU, an interface that another process
	// has let go. The clock is read on every refreshUses-th use.
	refreshAge  = 2 * time.Second
	refreshUses = 64
	// callUses is the same for seeing whether a daemon has started, which costs less.
	callUses = 4
	// trustedAge is how old a route may be, and still bypass the kernel after an announced
	// change. The change may be a tunnel or an IPsec policy that must not be bypassed.
	trustedAge = 5 * refreshGap
)

// Route is how one peer is reached. It is never modified, only replaced.
type Route struct {
	Info *packet.RouteInfo
	// Fast is nil if packets go by the socket. FastSize is the largest that it takes.
	Fast     medium.Hop
	FastSize int
	// Trouble is why nothing can be sent, if that is known.
	Trouble string
	// Settled is clear while a first look-up or attachment is under way.
	Settled bool
	// Err is set if a fast path was the right medium and could not be set up.
	Err error

	// daemonless is set if a daemon would be used, and there is none.
	daemonless bool
	// generation is the host's, as of the look at madeAt.
	generation uint64
	madeAt     time.Time
}

// Entry is the Route between two addresses, which all their sessions share.
type Entry struct {
	table *Table
	ends  medium.Ends
	// route is written by the control plane, and read by senders without its locks.
	route atomic.Pointer[Route]
	// queued is set while the Entry waits for a look, and refused from a refusal by the
	// socket until no trouble is found. They order nothing.
	queued, refused atomic.Bool

	// request is what the daemon was asked. It is atomic so that dropping the Entry needs no wait for a look-up.
	request atomic.Pointer[srcpd.Request]

	// uses belongs to the driver's lock, and users to Table.mu.
	uses  uint
	users int

	// These belong to Table.control. The link is the last that led to the peer.
	linkIndex int
	linkName  string
}

// Route returns the present Route, and whether its Fast may be used. It is cheap, and asks
// for a new one if that is due. It needs the driver's lock.
func (e *Entry) Route() (r *Route, trusted bool) {
	r, t := e.route.Load(), e.table
	if e.uses++; r.daemonless && e.uses%callUses == 0 {
		t.link.Call()
	}
	changed := r.generation != t.host.generation.Load()
	if !changed && e.uses%refreshUses != 0 {
		return r, true
	}
	age := time.Since(r.madeAt)
	if changed && age >= refreshGap || age >= refreshAge {
		e.refreshSoon()
	}
	return r, !changed || age < trustedAge
}

// Refused says that the socket would not send a packet. Without a fast path, that is the
// only news of a change.
func (e *Entry) Refused() {
	if e.refused.Store(true); time.Since(e.route.Load().madeAt) >= refreshGap {
		e.refreshSoon()
	}
}

func (e *Entry) refreshSoon() {
	if !e.queued.Load() && !e.queued.Swap(true) {
		e.table.enqueue(e)
	}
}
