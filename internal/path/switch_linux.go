//go:build linux && !android && !srcp_portable

package path

import (
	"net/netip"
	"sync"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/frame"
	"github.com/srcp/srcp/internal/netinfo"
	"github.com/srcp/srcp/internal/packet"
	"github.com/srcp/srcp/xsk"
)

// frameBatch is how many frames are received, or queued for sending, at a time:
// one group of acknowledgement, and one kick on kernels with a fixed budget.
const frameBatch = 32

// releaseBatch is how many frames go back to the fill ring together. Writing to
// it takes a cache line from the core that delivers, which a reply would wait for.
const releaseBatch = 16

// attachment is the XDP program and the AF_XDP sockets on one interface, and the
// port switch through which a process's Sets share them. Whoever polls it
// delivers every port's packets, straight from UMEM.
//
// Locks are taken in this order: receiving, a Handler's, then any other.
type attachment struct {
	link     netinfo.Link
	program  *bpf.Program
	mode     bpf.Mode
	queues   []*queue
	senders  int // the first queues, which can also send
	frames   int // for receiving, in each queue
	maxFrame int
	// users belongs to host.mu.
	users int

	// receiving guards the receive halves of all queues, and this scratch space.
	receiving sync.Mutex
	received  [frameBatch][]byte
	datagrams [frameBatch]packet.In

	mu    sync.Mutex
	ports portTable
	// attendants counts the Sets that have promised to poll. While there is none
	// the poller is armed, and watch does the polling.
	attendants int
	poller     *poller
	stopped    chan struct{}
}

type portTable map[netip.AddrPort]Handler

// queue is one AF_XDP socket. sending guards its transmit half.
type queue struct {
	*xsk.Socket
	sending sync.Mutex
	// held counts the frames received since the last Release.
	held int
}

// claim steers the packets for local to h.
func (a *attachment) claim(local netip.AddrPort, h Handler) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.program.Steer(local); err != nil {
		return err
	}
	a.ports[local] = h
	return nil
}

func (a *attachment) disclaim(local netip.AddrPort) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.program.Unsteer(local) // At worst, packets for nobody are dropped here.
	delete(a.ports, local)
}

func (a *attachment) handler(local netip.AddrPort) Handler {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.ports[local]
}

// attend adds delta to the attendants. The poller is armed whenever one leaves,
// because those that remain may be between calls.
func (a *attachment) attend(delta int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.attendants += delta; delta < 0 || a.attendants == 0 {
		a.poller.arm()
	} else {
		a.poller.disarm()
	}
}

func (a *attachment) watch() {
	defer close(a.stopped)
	for {
		if _, open := a.poller.wait(); !open {
			return
		}
		a.drain()
		a.attend(0)
	}
}

func (a *attachment) pending() bool {
	for _, q := range a.queues {
		if q.Pending() {
			return true
		}
	}
	return false
}

// poll delivers a batch from each queue, unless someone else is at it, and
// reports whether there was any. Even with nothing pending, it wakes a zero-copy
// driver that has run out of frames.
func (a *attachment) poll() (found bool) {
	if !a.receiving.TryLock() {
		return false
	}
	defer a.receiving.Unlock()
	for _, q := range a.queues {
		found = a.receive(q) > 0 || found
	}
	return found
}

// drain returns once everything that arrived before it has been delivered.
func (a *attachment) drain() {
	a.receiving.Lock()
	defer a.receiving.Unlock()
	for _, q := range a.queues {
		for left := a.frames; left > 0 && a.receive(q) == frameBatch; left -= frameBatch {
		}
	}
}

// receive delivers one batch, in runs by port, and returns its size.
func (a *attachment) receive(q *queue) int {
	n := q.Receive(a.received[:])
	if n == 0 {
		return 0
	}
	run := a.datagrams[:0]
	var d frame.Datagram
	var local netip.AddrPort
	for _, f := range a.received[:n] {
		if !frame.Parse(f, &d) {
			continue
		}
		if d.Dst != local {
			a.deliver(local, run)
			local, run = d.Dst, run[:0]
		}
		if src := d.Src.Addr(); src.Is6() && src.IsLinkLocalUnicast() {
			d.Src = netip.AddrPortFrom(src.WithZone(a.link.Name), d.Src.Port())
		}
		run = append(run, packet.In{
			Addr: packet.Addr{Local: local.Addr(), Remote: d.Src},
			Data: d.Payload, Medium: packet.XDP, Congested: d.Congested,
		})
	}
	a.deliver(local, run)
	if q.held += n; q.held >= releaseBatch {
		q.held = 0
		q.Release()
	}
	return n
}

func (a *attachment) deliver(local netip.AddrPort, run []packet.In) {
	if len(run) == 0 {
		return
	}
	if h := a.handler(local); h != nil {
		h.Deliver(run)
	}
}
