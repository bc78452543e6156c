package daemon

import (
	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/medium/xdp/frame"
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
	// headers are those of flow, which is that of the last packet built.
	flow    frame.Flow
	headers frame.Template
	// batch[next:end] have been taken from the ring, and wait for free frames.
	batch     [portswitch.Batch]outgoing
	next, end int
}

type outgoing struct {
	descriptor ipc.Descriptor
	packet     []byte
}

func (o *outbound) waiting() bool { return o.next < o.end }

// fill takes the next batch from the client's ring, unless some of the last still waits.
func (c *client) fill() {
	o := &c.outbound
	if o.waiting() {
		return
	}
	for o.next, o.end = 0, 0; o.end < len(o.batch); o.end++ {
		descriptor, packet, ok := c.rings.In.Next()
		if !ok {
			return
		}
		o.batch[o.end] = outgoing{descriptor, packet}
	}
}

// renewLeases asks about all the ports of a batch at once.
func (c *client) renewLeases(batch []outgoing, now instant) {
	var due renewal
	for i := range batch {
		d := &batch[i].descriptor
		if p := c.port(d.LocalPort); p != nil {
			for _, claim := range p.listClaims() {
				if claim.local.Addr().As16() == d.Local {
					due.add(claim, now)
				}
			}
		}
	}
	due.renew(c.worker.sockets, now)
}

// forward sends up to a batch of the client's packets, and reports whether it
// dealt with any.
func (w *worker) forward(c *client, now instant) (progress bool) {
	o := &c.outbound
	if c.fill(); o.end-o.next > 1 && c.ports.count.Load() > 0 {
		c.renewLeases(o.batch[o.next:o.end], now)
	}
	var packets, bytes int
	for ; o.waiting(); o.next++ {
		out := &o.batch[o.next]
		if r, p := c.routeFor(&out.descriptor, now); r != nil {
			sender := w.senderOn(r.egress)
			f := sender.Reserve()
			if f == nil {
				break
			}
			if size := o.build(f, out, r, p); size > 0 {
				sender.Commit(size)
				packets, bytes = packets+1, bytes+len(out.packet)
			} else {
				c.counters.invalid.Add(1)
			}
		}
		progress = true
	}
	w.flush()
	// The slots are freed last, so that an empty ring means that all has left.
	if !o.waiting() {
		c.rings.In.Release()
	}
	if packets > 0 {
		c.counters.packetsSent.Add(uint64(packets))
		c.counters.bytesSent.Add(uint64(bytes))
	}
	return progress
}

// routeFor returns the route and the port by which a packet may leave, or counts it as dropped.
func (c *client) routeFor(d *ipc.Descriptor, now instant) (*route, *port) {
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
	switch p := c.port(d.LocalPort); {
	case !current || r.egress == nil || r.egress.closed:
		c.counters.noRoute.Add(1)
	case p == nil || !c.maySend(p, r, now):
		c.counters.notOwner.Add(1)
	default:
		return r, p
	}
	return nil, nil
}

// maySend reports whether the client owns p at r's local address. A port's first
// packet from a further address also steers the replies to it.
func (c *client) maySend(p *port, r *route, now instant) bool {
	if claim := p.claimOn(r); claim != nil {
		return claim.held(c.worker.sockets, now)
	}
	return c.claim(p, r, c.worker.sockets) == nil
}

// build writes a whole frame into f and returns its size, or zero
// for a packet that may not leave. It judges the copy, which the client cannot change.
func (o *outbound) build(f []byte, out *outgoing, r *route, from *port) int {
	packet := out.packet
	if len(packet) > r.verdict.MaxSize || out.descriptor.Port == 0 {
		return 0
	}
	flow := r.flow
	if flow.SrcPort = from.bound.Port(); flow != o.flow {
		o.flow, o.headers = flow, frame.NewTemplate(flow)
	}
	start := o.headers.HeaderLen()
	end := start + copy(f[start:], packet)
	// Openings and all else that must meet the firewall carry the via-kernel bit.
	var header wire.Header
	if header.Parse(f[start:end]) != nil || header.Length != len(packet) || header.ViaKernel || !header.Type.InSession() {
		return 0
	}
	o.headers.Finish(f[:end], out.descriptor.Port)
	return end
}
