package sim

import (
	"slices"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// Device is how a host sends and receives. The engine learns of a change to
// MaxSize, FastPath or IPsec from Start or Reroute.
type Device struct {
	// MaxSize is the largest packet that can leave.
	MaxSize int
	// FastPath has XDP carry the Direct lane. The socket carries the rest.
	FastPath bool
	// Borrow has the fast path deliver packets as shared memory does, without a copy.
	Borrow bool
	// SharesMemory has the fast path be shared memory, and not XDP.
	SharesMemory bool
	// Capacity is the bytes that each medium holds unread.
	Capacity int
	// Latency is how long a packet waits in each medium for the driver to look.
	Latency [packet.Media]time.Duration
	// DrainTime passes between reading the clock for the timers and running them.
	DrainTime time.Duration
	// RingSlots, unless zero, is how many packets fit between two flushes.
	RingSlots int
	// FastRingStuck leaves no room, ever, for packets that XDP would carry.
	FastRingStuck bool
	// NoICMP keeps a closed port silent.
	NoICMP bool
	// DropInput and DropOutput are firewall rules, which only the socket's packets meet.
	DropInput, DropOutput bool
	// IPsec is a policy that covers every peer, and that the socket's packets satisfy.
	IPsec bool
	// RouteError, unless nil, is the answer to every request for a route. See AnswerRoutes.
	RouteError error
}

func (d *Device) fastMedium() packet.Medium {
	if d.SharesMemory {
		return packet.SharedMemory
	}
	return packet.XDP
}

var ethernet = Device{MaxSize: 1472, FastPath: true, Capacity: 4 << 20}

// port is one engine's packet.Network.
type port struct {
	reserved      []byte
	host          *Host
	info          *packet.RouteInfo
	queued        []*Datagram
	ringFullUntil engine.Time
	routes        int
}

// Reroute tells the running engine of a change to the Device.
func (h *Host) Reroute() {
	h.port.info = &packet.RouteInfo{MaxSize: h.Device.MaxSize, Reason: "simulated", SocketOnly: h.Device.IPsec}
	if h.Device.FastPath && !h.Device.IPsec {
		h.port.info.Medium = h.Device.fastMedium()
	}
}

// AnswerRoutes ends a time in which Device.RouteError was packet.ErrPending. Requests for
// a route get err from now on, or succeed if it is nil.
func (h *Host) AnswerRoutes(err error) {
	h.Device.RouteError = err
	h.Do(func() { h.Engine.Reroute(h.world.now) })
}

// FillRing keeps the running engine's transmit ring full for d.
func (h *Host) FillRing(d time.Duration) { h.port.ringFullUntil = h.world.now.Add(d) }

// Routes is the number of routes that the running engine has not closed.
func (h *Host) Routes() int { return h.port.routes }

func (p *port) ringFull() bool { return p.ringFullUntil > p.host.world.now }

func (p *port) bySocket(lane packet.Lane) bool {
	return lane != packet.Direct || p.info.Medium == packet.Socket
}

func (p *port) queue(to packet.Addr, lane packet.Lane, b []byte) {
	if p.host.Device.DropOutput && p.bySocket(lane) {
		return
	}
	d := p.host.world.datagram()
	d.From, d.To, d.lane, d.Data = p.host.source(to.Port), to.Remote, lane, append(d.Data[:0], b...)
	p.queued = append(p.queued, d)
}

func (p *port) Send(to packet.Addr, b []byte) { p.queue(to, packet.Kernel, b) }

func (p *port) Route(to packet.Addr) (packet.Route, error) {
	if err := p.host.Device.RouteError; err != nil {
		return nil, err
	}
	p.routes++
	return &route{port: p, to: to}, nil
}

func (p *port) Capacity(senders int) int { return p.host.Device.Capacity / senders }

func (p *port) Hasten() { p.Flush() }

func (p *port) Flush() (faults []packet.Fault, again bool) {
	if p.ringFull() {
		return nil, len(p.queued) > 0
	}
	w := p.host.world
	p.formBatches()
	for _, d := range p.queued {
		if w.Tap != nil {
			w.Tap(d)
		}
		w.carry(d)
	}
	p.queued = p.queued[:0]
	return nil, false
}

// formBatches groups the queue as UDP_SEGMENT allows: all but a batch's last
// packet have the same size.
func (p *port) formBatches() {
	for rest := p.queued; len(rest) > 0; {
		first := rest[0]
		size := len(first.Data)
		segments, bytes := 1, size
		for _, d := range rest[1:] {
			if !p.bySocket(first.lane) || !p.bySocket(d.lane) || d.From != first.From || d.To != first.To || len(d.Data) > size || bytes != segments*size {
				break
			}
			segments, bytes = segments+1, bytes+len(d.Data)
		}
		if segments > 1 {
			for _, d := range rest[:segments] {
				d.batch = bytes
			}
		}
		rest = rest[segments:]
	}
}

type route struct {
	port *port
	to   packet.Addr
	// These describe the reserved packets.
	medium packet.Medium
	lane   packet.Lane
	size   int
}

func (r *route) Info() *packet.RouteInfo { return r.port.info }

func (r *route) Reserve(lane packet.Lane, size, most int) []byte {
	p := r.port
	if size > p.info.MaxSize {
		panic("sim: a packet is larger than its route allows")
	}
	if slots := p.host.Device.RingSlots; slots > 0 {
		most = min(most, slots-len(p.queued))
	}
	if p.ringFull() || most <= 0 {
		return nil
	}
	if r.medium = packet.Socket; lane == packet.Direct {
		r.medium = p.info.Medium
	}
	if r.medium == packet.XDP && p.host.Device.FastRingStuck {
		return nil
	}
	if r.medium != packet.Socket {
		// As on a ring, each packet has a frame of its own.
		most = 1
	}
	r.lane, r.size = lane, size
	p.reserved = slices.Grow(p.reserved[:0], most*size)[:most*size]
	return slices.Clip(p.reserved)
}

func (r *route) Commit() packet.Medium {
	for b := range slices.Chunk(r.port.reserved, r.size) {
		r.port.queue(r.to, r.lane, b)
	}
	return r.medium
}

// Offer and TakeOffer are never called, since MayShare is clear.
func (r *route) Offer() []byte         { return nil }
func (r *route) TakeOffer([]byte) bool { return false }

func (r *route) Close() { r.port.routes-- }
