package daemon

import (
	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// outbound is the worker's side of a client's sending.
type outbound struct {
	// awake is set while the worker polls the ring, as it does until sleepAt.
	awake   bool
	sleepAt instant
	// route is that of the last packet.
	route *route
	// If waiting is set, these were taken from the ring but found no free frame.
	waiting    bool
	descriptor ipc.Descriptor
	packet     []byte
}

// forward sends up to a batch of the client's packets, and reports whether it
// dealt with any.
func (w *worker) forward(c *client, now instant) (progress bool) {
	o := &c.outbound
	var packets, bytes int
	for range portswitch.Batch {
		if !o.waiting {
			if o.descriptor, o.packet, o.waiting = c.rings.In.Next(); !o.waiting {
				break
			}
		}
		if r := c.routeFor(&o.descriptor, now); r != nil {
			sender := w.senderOn(r.claim.egress)
			f := sender.Reserve()
			if f == nil {
				break
			}
			if size := r.build(f, o.packet, o.descriptor.Port); size > 0 {
				sender.Commit(size)
				packets, bytes = packets+1, bytes+len(o.packet)
			} else {
				c.counters.invalid.Add(1)
			}
		}
		o.waiting, progress = false, true
	}
	w.flush()
	// The slots are freed last, so that an empty ring means that all has left.
	if !o.waiting {
		c.rings.In.Release()
	}
	if packets > 0 {
		c.counters.packetsSent.Add(uint64(packets))
		c.counters.bytesSent.Add(uint64(bytes))
	}
	return progress
}

// routeFor returns the route on which a packet may leave, or counts it as dropped.
func (c *client) routeFor(d *ipc.Descriptor, now instant) *route {
	hop, r := d.Hop(), c.outbound.route
	if r == nil || r.hop != hop || r.replaced.Load() {
		r = c.routes.get(hop)
		c.outbound.route = r
	}
	// An old next hop costs at most a retransmission, but an old IPsec policy could
	// send in the clear what must not be.
	current := r != nil && r.policyChanges == c.daemon.policyChanges.Load()
	if !current || r.stale(c.daemon, now) {
		c.refresh(hop)
	}
	switch {
	case !current || r.claim == nil || r.claim.egress.closed:
		c.counters.noRoute.Add(1)
	case !r.claim.held(now):
		c.counters.notOwner.Add(1)
	default:
		return r
	}
	return nil
}

// build writes a whole frame into f and returns its size, or zero for a packet
// that may not leave. It judges the copy, which the client cannot change.
func (r *route) build(f, packet []byte, port uint16) int {
	if len(packet) > r.verdict.MaxSize || port == 0 {
		return 0
	}
	start := r.headers.HeaderLen()
	end := start + copy(f[start:], packet)
	// Openings and all else that must meet the firewall carry the via-kernel bit.
	var header wire.Header
	if header.Parse(f[start:end]) != nil || header.Length != len(packet) || header.ViaKernel || !header.Type.InSession() {
		return 0
	}
	r.headers.Finish(f[:end], port)
	return end
}
