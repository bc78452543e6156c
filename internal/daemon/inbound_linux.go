package daemon

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// inbound is a client's receiving. It belongs to client.delivering.
//
// A packet whose claim's lease has run out is deferred to the end of the receive
// batch, so that one system call can ask about many ports.
type inbound struct {
	deferred []deferredPacket
	// data holds the deferred packets' bytes, where the client cannot see them yet.
	data []byte
	// packets and bytes count what is in the ring but not yet announced.
	packets, bytes int
}

type deferredPacket struct {
	claim *claim
	packet.In
}

// deferrals lists the clients that have deferred packets.
type deferrals struct {
	// pending spares a worker the lock. The one that adds a client sees its own store.
	pending atomic.Bool
	mu      sync.Mutex
	clients []*client
}

func (d *deferrals) add(c *client) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clients = append(d.clients, c)
	d.pending.Store(true)
}

// take returns nil if there is none.
func (d *deferrals) take() *client {
	if !d.pending.Load() {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.clients) == 0 {
		return nil
	}
	c := d.clients[0]
	d.clients = slices.Delete(d.clients, 0, 1)
	d.pending.Store(len(d.clients) > 0)
	return c
}

// Deliver implements portswitch.Handler. Any worker may call it, and must then call deliverDeferred.
func (c *claim) Deliver(datagrams []packet.In) {
	client, in := c.client, &c.client.inbound
	client.delivering.Lock()
	defer client.delivering.Unlock()
	if client.gone {
		return
	}
	// Nothing may overtake a deferred packet.
	if len(in.deferred) == 0 && c.leased(client.daemon.now()) {
		for i := range datagrams {
			c.putLocked(&datagrams[i])
		}
		client.announceLocked()
		return
	}
	if len(in.deferred)+len(datagrams) > portswitch.Batch {
		client.deliverDeferredLocked(client.worker.sockets)
	}
	if len(in.deferred) == 0 {
		client.daemon.deferrals.add(client)
	}
	for _, datagram := range datagrams {
		start := len(in.data)
		in.data = append(in.data, datagram.Data...)
		datagram.Data = in.data[start:]
		in.deferred = append(in.deferred, deferredPacket{c, datagram})
	}
}

func (w *worker) deliverDeferred() {
	for c := w.daemon.deferrals.take(); c != nil; c = w.daemon.deferrals.take() {
		c.delivering.Lock()
		if !c.gone {
			c.deliverDeferredLocked(w.sockets)
		}
		c.delivering.Unlock()
	}
}

func (c *client) deliverDeferredLocked(sockets *socketLookup) {
	in, now := &c.inbound, c.daemon.now()
	var due renewal
	for i := range in.deferred {
		due.add(in.deferred[i].claim, now)
	}
	due.renew(sockets, now)
	for i := range in.deferred {
		if p := &in.deferred[i]; p.claim.held(sockets, now) {
			p.claim.putLocked(&p.In)
		} else {
			c.counters.notOwner.Add(1)
		}
	}
	clear(in.deferred)
	in.deferred, in.data = in.deferred[:0], in.data[:0]
	c.announceLocked()
}

// putLocked copies a packet into the client's ring, or counts it as dropped.
func (c *claim) putLocked(in *packet.In) {
	client := c.client
	hop := ipc.Hop{Local: in.Local, Remote: in.Remote.Addr(), Link: uint32(c.link)}
	d := ipc.Describe(hop, in.Remote.Port())
	d.LocalPort = c.local.Port()
	if in.Congested {
		d.Congested = 1
	}
	switch {
	case c.needsIPsec(hop):
		client.counters.noRoute.Add(1)
	case client.rings.Out.Put(d, in.Data):
		client.inbound.packets++
		client.inbound.bytes += len(in.Data)
	case len(in.Data) > client.rings.SlotSize():
		client.counters.invalid.Add(1)
	default:
		client.counters.ringFull.Add(1)
	}
}

func (c *client) announceLocked() {
	if in := &c.inbound; in.packets > 0 {
		c.rings.Announce()
		c.counters.packetsReceived.Add(uint64(in.packets))
		c.counters.bytesReceived.Add(uint64(in.bytes))
		in.packets, in.bytes = 0, 0
	}
}
