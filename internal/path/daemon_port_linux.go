//go:build linux && !android && !srcp_portable

package path

import (
	"net/netip"
	"sync/atomic"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// daemonPort is the rings of one attachment to srcpd.
//
// Packets are built and opened in private memory, and only copied through the
// rings. So with a key the daemon never sees plain text.
type daemonPort struct {
	*ipc.Attachment
	// holders counts the relay and, once it has taken the port up, the Set. The last
	// to let go unmaps the memory.
	holders atomic.Int32
	// dead is set once the daemon has hung up. It orders nothing.
	dead atomic.Bool
	// older is the next of the Set's retired ports.
	older *daemonPort

	// These belong to the sender. unannounced counts the packets in Out that the
	// daemon has not been told of.
	draft       []byte
	unannounced int
	published   ipc.Health
	// zeroCopy is what the daemon last said of an interface.
	zeroCopy bool

	// These belong to the receiver.
	arrived   []byte
	datagrams [portswitch.Batch]packet.In
}

func newDaemonPort(a *ipc.Attachment) *daemonPort {
	p := &daemonPort{Attachment: a, draft: make([]byte, a.SlotSize()), arrived: make([]byte, portswitch.Batch*a.SlotSize())}
	p.holders.Store(1)
	return p
}

// hold reports false if it is too late.
func (p *daemonPort) hold() bool { return p.holders.CompareAndSwap(1, 2) }

func (p *daemonPort) release() {
	if p.holders.Add(-1) == 0 {
		p.Close()
	}
}

// abandon is the relay's release.
func (p *daemonPort) abandon() {
	p.dead.Store(true)
	_ = p.Control.Close()
	p.release()
}

// reserve returns size bytes to build in, or nil if the ring is full.
func (p *daemonPort) reserve(size int) []byte {
	if p.unannounced >= portswitch.Batch || p.Out.Full() {
		p.flush()
	}
	if p.Out.Full() {
		return nil
	}
	return p.draft[:size]
}

func (p *daemonPort) commit(d ipc.Descriptor, b []byte) {
	p.Out.Put(d, b)
	p.unannounced++
}

func (p *daemonPort) flush() {
	if p.unannounced > 0 {
		p.unannounced = 0
		p.Announce()
	}
}

// receive delivers one batch, and returns its size.
func (p *daemonPort) receive(h Handler, zones *zones) int {
	if p.dead.Load() {
		return 0
	}
	run, room := p.datagrams[:0], p.arrived
	for len(run) < cap(run) {
		d, shared, ok := p.In.Next()
		if !ok {
			break
		}
		hop, n := d.Hop(), copy(room, shared)
		if hop.Remote.Is6() && hop.Remote.IsLinkLocalUnicast() {
			hop.Remote = hop.Remote.WithZone(zones.name(int(hop.Link)))
		}
		if n == 0 {
			// A daemon that is leaving clears the memory.
			continue
		}
		run = append(run, packet.In{
			Addr: packet.Addr{Local: hop.Local, Remote: netip.AddrPortFrom(hop.Remote, d.Port)},
			Data: room[:n:n], Medium: packet.Daemon, Congested: d.Congested != 0,
		})
		room = room[n:]
	}
	if p.In.Release(); len(run) > 0 {
		h.Deliver(run)
	}
	return len(run)
}

func (p *daemonPort) drain(h Handler, zones *zones) {
	for left := ipc.ReceiveSlots; left > 0 && p.receive(h, zones) == portswitch.Batch; left -= portswitch.Batch {
	}
}
