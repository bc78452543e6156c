package portswitch

import (
	"net/netip"
	"sync"

	"github.com/srcp/srcp/internal/medium/xdp/frame"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/xsk"
)

// Batch is how many frames one port may receive or send before others have a turn.
const Batch = 32

// releaseBatch is how many frames go back to the fill ring together. Writing to
// it takes a cache line from the core that delivers, which a reply would wait for.
const releaseBatch = 16

// Queue is one AF_XDP socket. Whoever polls it delivers every port's packets.
//
// Locks are taken in this order: receiving, a Handler's, then any other.
type Queue struct {
	socket *xsk.Socket
	owner  *Switch
	// sending guards the transmit half.
	sending sync.Mutex

	// receiving guards the receive half, and what follows.
	receiving sync.Mutex
	// held counts the frames received since the last Release.
	held int
	// port is that of local, as of version.
	local     netip.AddrPort
	port      port
	version   uint64
	received  [Batch][]byte
	datagrams [Batch]packet.In
}

// FD is readable while frames are waiting.
func (q *Queue) FD() int { return q.socket.FD() }

// Pending reports whether frames are waiting. It takes no lock.
func (q *Queue) Pending() bool { return q.socket.Pending() }

// Poll delivers a batch, unless someone else is at it, and reports whether there
// was one. Even with nothing pending, it wakes a zero-copy driver that has run
// out of frames.
func (q *Queue) Poll() bool {
	if !q.receiving.TryLock() {
		return false
	}
	defer q.receiving.Unlock()
	return q.receive() > 0
}

// Drain returns once everything that arrived before it has been delivered.
func (q *Queue) Drain() {
	q.receiving.Lock()
	defer q.receiving.Unlock()
	for left := q.owner.Frames; left > 0 && q.receive() == Batch; left -= Batch {
	}
}

// receive delivers one batch, in runs by port, and returns its size.
func (q *Queue) receive() int {
	n := q.socket.Receive(q.received[:])
	if n == 0 {
		return 0
	}
	run := q.datagrams[:0]
	var d frame.Datagram
	var local netip.AddrPort
	for _, f := range q.received[:n] {
		if !frame.Parse(f, &d) {
			continue
		}
		if d.Dst != local {
			q.deliver(local, run)
			local, run = d.Dst, run[:0]
		}
		run = append(run, packet.In{
			Addr: packet.Addr{Local: local.Addr(), Remote: d.Src, Port: local.Port()},
			Data: d.Payload, Medium: packet.XDP, Congested: d.Congested,
		})
	}
	q.deliver(local, run)
	if q.held += n; q.held >= releaseBatch {
		q.held = 0
		q.socket.Release()
	}
	return n
}

func (q *Queue) deliver(local netip.AddrPort, run []packet.In) {
	if len(run) == 0 {
		return
	}
	if local != q.local || q.version != q.owner.version.Load() {
		q.local = local
		q.port, q.version = q.owner.lookUp(local)
	}
	if q.port.handler == nil {
		return
	}
	for i := 0; local.Addr().Is6() && i < len(run); i++ {
		if from := &run[i].Remote; from.Addr().IsLinkLocalUnicast() {
			*from = netip.AddrPortFrom(from.Addr().WithZone(q.port.zone), from.Port())
		}
	}
	q.port.handler.Deliver(run)
}
