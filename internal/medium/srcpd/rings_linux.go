package srcpd

import (
	"cmp"
	"net/netip"
	"sync/atomic"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/medium/epoll"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// Rings is one attachment to srcpd, and a medium.Medium once Open has succeeded.
//
// Packets are built and opened in private memory, and only copied through the
// rings. So with a key the daemon never sees plain text.
type Rings struct {
	attachment *ipc.Attachment
	client     Client
	// holders counts the Link and, after Open, the driver. The last to let go unmaps the memory.
	holders atomic.Int32
	// dead is set once the daemon has hung up, and zeroCopy is what it last said of an
	// interface. They order nothing.
	dead, zeroCopy atomic.Bool

	// These belong to the sender. unannounced counts the packets in Out that the
	// daemon has not been told of.
	draft       []byte
	unannounced int
	published   ipc.Health
	watching    bool
	// added has the ports that the daemon knows of, and removed those that it has yet to forget.
	added   map[uint16]ipc.Hop
	removed []uint16

	// These belong to the receiver.
	arrived   []byte
	datagrams [medium.Batch]packet.In
}

var _ medium.Medium = (*Rings)(nil)

// Client is what Rings need of their driver.
type Client struct {
	// Socket proves the network namespace. If it is bound, Port is its port, which needs no Claim.
	Socket  int
	Port    uint16
	Handler medium.Handler
	// Poller is woken for packets.
	Poller *epoll.Poller
	// ZoneName returns the name of an interface.
	ZoneName func(index int) string
}

func newRings(a *ipc.Attachment, client Client) *Rings {
	r := &Rings{attachment: a, client: client, added: map[uint16]ipc.Hop{}}
	r.draft, r.arrived = make([]byte, a.SlotSize()), make([]byte, medium.Batch*a.SlotSize())
	r.holders.Store(1)
	return r
}

// Interfaces are those that the daemon is set up for.
func (r *Rings) Interfaces() []string { return r.attachment.Interfaces }

// Open takes the rings into use. Close must follow if it succeeds.
func (r *Rings) Open() error {
	if !r.holders.CompareAndSwap(1, 2) {
		return errGone
	}
	err := r.client.Poller.AddBell(r.attachment.Bell)
	if err != nil {
		r.release()
	}
	return err
}

// Close implements medium.Medium.
func (r *Rings) Close() {
	r.client.Poller.RemoveBell(r.attachment.Bell)
	r.release()
}

func (r *Rings) release() {
	if r.holders.Add(-1) == 0 {
		r.attachment.Close()
	}
}

// abandon is the Link's Close.
func (r *Rings) abandon() {
	r.dead.Store(true)
	_ = r.attachment.Control.Close()
	r.release()
}

// Poll implements medium.Receiver.
func (r *Rings) Poll(bool) bool { return r.receive() > 0 }

// Drain implements medium.Receiver.
func (r *Rings) Drain() bool { return r.receive() == medium.Batch }

// Bypassed implements medium.Receiver.
func (r *Rings) Bypassed() bool { return false }

// receive delivers one batch, and returns its size.
func (r *Rings) receive() int {
	if r.dead.Load() {
		return 0
	}
	in, run, room := &r.attachment.In, r.datagrams[:0], r.arrived
	for len(run) < cap(run) {
		d, shared, ok := in.Next()
		if !ok {
			break
		}
		hop, n := d.Hop(), copy(room, shared)
		if hop.Remote.Is6() && hop.Remote.IsLinkLocalUnicast() {
			hop.Remote = hop.Remote.WithZone(r.client.ZoneName(int(hop.Link)))
		}
		if n == 0 {
			// A daemon that is leaving clears the memory.
			continue
		}
		run = append(run, packet.In{
			Addr: packet.Addr{Local: hop.Local, Remote: netip.AddrPortFrom(hop.Remote, d.Port), Port: cmp.Or(r.client.Port, d.LocalPort)},
			Data: room[:n:n], Medium: packet.Daemon, Congested: d.Congested != 0,
		})
		room = room[n:]
	}
	if in.Release(); len(run) > 0 {
		r.client.Handler.Deliver(run)
	}
	return len(run)
}

// Backlog implements medium.Sender.
func (r *Rings) Backlog() int { return ipc.ReceiveSlots }

// ZeroCopy implements medium.Sender.
func (r *Rings) ZeroCopy() bool { return r.zeroCopy.Load() }

// Flush implements medium.Sender.
func (r *Rings) Flush() bool {
	if r.unannounced > 0 {
		r.unannounced = 0
		r.attachment.Announce()
	}
	return true
}

// Watch implements medium.Sender.
func (r *Rings) Watch(watch bool) {
	// Watching again looks again: the bell may have rung for packets still unread.
	if in := &r.attachment.In; watch || r.watching {
		if in.SetNeedsWakeup(watch); watch && in.Pending() && !r.dead.Load() {
			r.client.Poller.Ring(r.attachment.Bell)
		}
	}
	r.watching = watch
}

// Observe implements medium.Sender. The daemon shows the health to operators.
func (r *Rings) Observe(health packet.Health, _ packet.Inflow) {
	if ipc.Health(health) != r.published {
		r.published = ipc.Health(health)
		r.attachment.Publish(r.published)
	}
}

// Release implements medium.Sender.
func (r *Rings) Release(port uint16) {
	if _, known := r.added[port]; known {
		delete(r.added, port)
		r.removed = append(r.removed, port)
		r.tellOfRemoved()
	}
}

// tellOfRemoved reports whether the control socket had room for all.
func (r *Rings) tellOfRemoved() bool {
	for len(r.removed) > 0 && ipc.TrySend(r.attachment.Control, ipc.PortChange{Remove: r.removed[0]}) {
		r.removed = r.removed[1:]
	}
	return len(r.removed) == 0
}

// Hop returns the way that the daemon has granted, and the largest packet that fits it.
func (r *Rings) Hop(way ipc.Hop, grant *ipc.Verdict) (h medium.Hop, maxSize int) {
	r.zeroCopy.Store(grant.ZeroCopy)
	return &hop{rings: r, way: way, descriptor: ipc.Describe(way, 0)}, min(grant.MaxSize, r.attachment.SlotSize())
}

type hop struct {
	rings      *Rings
	way        ipc.Hop
	descriptor ipc.Descriptor
	size       int
}

func (h *hop) Medium() medium.Medium { return h.rings }

// Claim gets no answer. If the daemon refuses, the session's probes go unanswered.
func (h *hop) Claim(port medium.Port) bool {
	r := h.rings
	if port.Number == r.client.Port || r.added[port.Number] == h.way {
		return true
	}
	sent := len(r.added) < r.attachment.MaxPorts && r.tellOfRemoved() && ipc.TrySend(r.attachment.Control, ipc.PortChange{Add: h.way}, port.Socket)
	if sent {
		r.added[port.Number] = h.way
	}
	return sent
}

func (h *hop) Reserve(size int) []byte {
	r := h.rings
	if r.unannounced >= medium.Batch || r.attachment.Out.Full() {
		r.Flush()
	}
	if r.attachment.Out.Full() {
		return nil
	}
	h.size = size
	return r.draft[:size]
}

func (h *hop) Commit(localPort, remotePort uint16) {
	r := h.rings
	h.descriptor.LocalPort, h.descriptor.Port = localPort, remotePort
	r.attachment.Out.Put(h.descriptor, r.draft[:h.size])
	r.unannounced++
}
