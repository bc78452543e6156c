package daemon

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
)

// lease is how long the kernel's word that a client owns its port is believed.
// Asking for every batch would slow a round trip by a quarter. A port's next owner
// has no data on the fast path so soon: a probe must reach it first.
const lease = 250 * time.Microsecond

// claim is a client's port at one of the host's addresses, on one egress. It holds
// an entry of the XDP steering map until it is released, and is never used again.
type claim struct {
	client *client
	cookie socketCookie
	egress *egress
	// link is the one that routes lead through, which may be stacked on the egress's.
	link  int
	local netip.AddrPort
	// leaseEnd is an instant. Workers share it only to spare each other the
	// asking, so it orders nothing.
	leaseEnd atomic.Int64
	released atomic.Bool
	// lastPolicy belongs to client.delivering.
	lastPolicy policyCache
}

// serves reports whether packets on r can use the claim.
func (c *claim) serves(r *route) bool {
	return c.egress == r.egress && c.link == int(r.hop.Link) && c.local.Addr() == r.hop.Local && !c.released.Load()
}

// leased reports whether the client may use the claim without the kernel being asked.
func (c *claim) leased(now instant) bool { return int64(now) < c.leaseEnd.Load() && !c.released.Load() }

// held reports whether the client may use the claim now. If not, it releases the
// claim, which leaves its packets to the kernel.
func (c *claim) held(sockets *socketLookup, now instant) bool {
	if c.leased(now) {
		return true
	}
	if c.released.Load() || !c.client.daemon.holds(c.local.Addr(), c.link) || !sockets.owns(c.cookie, c.local, c.link) {
		c.release()
		return false
	}
	c.leaseEnd.Store(int64(now + lease))
	return true
}

// steer puts the claim in the steering map, in place of any other for its address.
func (c *claim) steer(zone string) error {
	err := c.egress.Claim(c.local, zone, c)
	// A worker may have released it meanwhile, and found nothing to undo.
	if err != nil || c.released.Load() {
		c.release()
	}
	return err
}

// release may be called again, and by any goroutine.
func (c *claim) release() {
	if !c.released.Swap(true) {
		c.client.daemon.steering.give(c.client.account)
	}
	c.egress.Disclaim(c.local, c)
}

// renewal gathers the claims of a batch of packets whose leases have run out. With
// many busy ports nearly all have, and asking about them together is much cheaper.
type renewal struct {
	claims [portswitch.Batch]*claim
	count  int
}

func (r *renewal) add(c *claim, now instant) {
	if r.count < len(r.claims) && !c.leased(now) && !slices.Contains(r.claims[:r.count], c) && c.client.daemon.holds(c.local.Addr(), c.link) {
		r.claims[r.count] = c
		r.count++
	}
}

// renew extends the leases that the kernel confirms. It leaves the rest to held.
func (r *renewal) renew(sockets *socketLookup, now instant) {
	if r.count < 2 {
		return
	}
	var queries [portswitch.Batch]socketQuery
	for i, c := range r.claims[:r.count] {
		queries[i] = socketQuery{cookie: c.cookie, local: c.local, link: c.link}
	}
	sockets.ask(queries[:r.count])
	for i, c := range r.claims[:r.count] {
		if queries[i].owned {
			c.leaseEnd.Store(int64(now + lease))
		}
	}
}
