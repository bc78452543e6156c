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
	for left := q.owner.Frames; left > 0 && q.DrainBatch(); left -= Batch {
	}
}

// DrainBatch is Poll, but waits its turn. It reports whether more may be waiting.
func (q *Queue) DrainBatch() (more bool) {
	q.receiving.Lock()
	defer q.receiving.Unlock()
	return q.receive() == Batch
}

// receive delivers one batch, in runs by Handler, and returns its size.
func (q *Queue) receive() int {
	n := q.socket.Receive(q.received[:])
	if n == 0 {
		return 0
	}
	run := q.datagrams[:0]
	var d frame.Datagram
	var handler Handler
	for _, f := range q.received[:n] {
		if !frame.Parse(f, &d) {
			continue
		}
		if d.Dst != q.local || q.version != q.owner.version.Load() {
			q.local = d.Dst
			q.port, q.version = q.owner.lookUp(d.Dst)
		}
		if q.port.handler != handler {
			deliver(handler, run)
			handler, run = q.port.handler, run[:0]
		}
		if from := d.Src.Addr(); from.Is6() && from.IsLinkLocalUnicast() {
			d.Src = netip.AddrPortFrom(from.WithZone(q.port.zone), d.Src.Port())
		}
		run = append(run, packet.In{
			Addr: packet.Addr{Local: d.Dst.Addr(), Remote: d.Src, Port: d.Dst.Port()},
			Data: d.Payload, Medium: packet.XDP, Congested: d.Congested,
		})
	}
	deliver(handler, run)
	if q.held += n; q.held >= releaseBatch {
		q.held = 0
		q.socket.Release()
	}
	return n
}

func deliver(h Handler, run []packet.In) {
	if h != nil && len(run) > 0 {
		h.Deliver(run)
	}
}
