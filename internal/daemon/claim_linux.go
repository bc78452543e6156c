package daemon

import (
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// lease is how long the kernel's word that a client owns its port is believed.
// Asking for every batch would slow a round trip by a quarter. A port's next owner
// has no data on the fast path so soon: a probe must reach it first.
const lease = 250 * time.Microsecond

// claim is a client's port at one of the host's addresses, on one egress.
type claim struct {
	client *client
	egress *egress
	// link is the one that routes lead through, which may be stacked on the egress's.
	link  int
	local netip.AddrPort
	// leaseEnd is an instant. Workers share it only to spare each other the
	// asking, so it orders nothing.
	leaseEnd atomic.Int64
	// lastPolicy belongs to client.delivering.
	lastPolicy policyCache
}

// claimKey names the interface, so that a claim on an old egress is replaced.
type claimKey struct {
	link  string
	local netip.Addr
}

// claim steers the packets for local to the client, if the kernel would too.
func (c *client) claim(e *egress, link netinfo.Link, local netip.AddrPort) (*claim, error) {
	key := claimKey{e.Link.Name, local.Addr()}
	held := c.claims[key]
	if held == nil || held.egress != e || held.link != link.Index {
		if held != nil {
			held.release()
		}
		held = &claim{client: c, egress: e, link: link.Index, local: local}
	}
	if !held.held(c.daemon.now()) {
		return nil, fmt.Errorf("the client's socket does not hold %v", local)
	}
	c.claims[key] = held
	return held, e.Claim(local, link.Name, held)
}

// held reports whether the client may use the claim now. If not, its packets are
// left to the kernel from here on, until a look-up finds otherwise.
func (c *claim) held(now instant) bool {
	if int64(now) < c.leaseEnd.Load() {
		return true
	}
	client, link := c.client, c.link
	if !client.daemon.holds(c.local.Addr(), link) || !client.worker.sockets.owns(client.socket.cookie, c.local, link) {
		c.release()
		return false
	}
	c.leaseEnd.Store(int64(now + lease))
	return true
}

func (c *claim) release() { c.egress.Disclaim(c.local, c) }

// Deliver implements portswitch.Handler. Any worker may call it.
func (c *claim) Deliver(datagrams []packet.In) {
	client := c.client
	if !c.held(client.daemon.now()) {
		client.counters.notOwner.Add(uint64(len(datagrams)))
		return
	}
	client.delivering.Lock()
	defer client.delivering.Unlock()
	if client.gone {
		return
	}
	var packets, bytes int
	for i := range datagrams {
		in := &datagrams[i]
		hop := ipc.Hop{Local: in.Local, Remote: in.Remote.Addr(), Link: uint32(c.link)}
		if c.needsIPsec(hop) {
			client.counters.noRoute.Add(1)
			continue
		}
		d := ipc.Describe(hop, in.Remote.Port())
		if in.Congested {
			d.Congested = 1
		}
		switch {
		case client.rings.Out.Put(d, in.Data):
			packets, bytes = packets+1, bytes+len(in.Data)
		case len(in.Data) > client.rings.SlotSize():
			client.counters.invalid.Add(1)
		default:
			client.counters.ringFull.Add(1)
		}
	}
	if packets > 0 {
		client.rings.Announce()
		client.counters.packetsReceived.Add(uint64(packets))
		client.counters.bytesReceived.Add(uint64(bytes))
	}
}
