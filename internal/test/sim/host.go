package sim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

const (
	// tick is the least time between two runs of an engine's timers.
	tick = time.Microsecond
	// maxSpins is how many such runs in a row may leave a deadline due at once.
	maxSpins = 16
	// timeSlice is how long a starved host runs at a time.
	timeSlice = 500 * time.Microsecond
)

var errPortClosed = errors.New("connection refused")

// Host is one address, and the driver of the engine that runs there, if any.
type Host struct {
	Addr netip.AddrPort
	// Engine is nil while the port is closed. Call it only from Application, or
	// through Do or After.
	Engine *engine.Engine
	Link   Link
	Device Device
	// Application, if set, runs whenever the engine has had packets or timers.
	Application func()
	// Inspect, if set, runs after each of the driver's calls to the engine.
	Inspect func()

	world *World
	// public is zero unless Rebind has set it.
	public netip.AddrPort
	// dialPorts are the ports that DialAddr has opened, besides that of Addr.
	dialPorts    map[uint16]bool
	port         *port
	stalledUntil engine.Time
	inboxes      [packet.Media]inbox
	alarmAt      engine.Time
	spins        int
	// in is kept so that nothing is allocated per packet.
	in packet.In
}

// inbox is what has arrived by one medium and is not yet read.
type inbox struct {
	datagrams []*Datagram
	bytes     int
	// polled is set while a poll is in the event queue.
	polled bool
}

// AddHost returns a new host on Ethernet, whose port is closed.
func (w *World) AddHost(link Link) *Host {
	n := len(w.hosts) + 1
	addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}), 7000)
	h := &Host{Addr: addr, Link: link, Device: ethernet, world: w, alarmAt: engine.Never}
	w.hosts[addr] = h
	return h
}

// Start opens the port with a new engine, whose Random comes from the world's seed.
func (h *Host) Start(config engine.Config) error {
	config.Port = h.Addr.Port()
	return h.start(config)
}

func (h *Host) start(config engine.Config) error {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], h.world.Random.Uint64())
	config.Random = rand.NewChaCha8(seed)
	h.port = &port{host: h}
	h.Reroute()
	var err error
	h.Engine, err = engine.New(config, h.port)
	return err
}

// Stop closes the port without a word, as a crash does.
func (h *Host) Stop() {
	h.Engine, h.port = nil, nil
	for medium := range h.inboxes {
		h.inboxes[medium].datagrams, h.inboxes[medium].bytes = nil, 0
	}
}

// Stall keeps the engine and its application from running for d. Packets queue up.
func (h *Host) Stall(d time.Duration) {
	h.stalledUntil = max(h.stalledUntil, h.world.now.Add(d))
}

// Starve makes the host one of too many processes, for d. It runs for a moment, and then
// waits for a processor for a random time of up to longestWait.
func (h *Host) Starve(d, longestWait time.Duration) {
	w := h.world
	end := w.now.Add(d)
	var deschedule func()
	deschedule = func() {
		if left := end.Sub(w.now); left > 0 {
			wait := min(left, 1+time.Duration(w.Random.Int64N(int64(longestWait))))
			h.Stall(wait)
			w.After(wait+timeSlice, deschedule)
		}
	}
	deschedule()
}

// Do calls f, which may use the engine, and then drives the engine.
func (h *Host) Do(f func()) {
	f()
	h.transmit()
}

// After is like Do, once d has passed and the host is not stalled. The port may
// be closed by then.
func (h *Host) After(d time.Duration, f func()) {
	h.world.events.add(event{at: h.world.now.Add(d), kind: call, host: h, f: f})
}

func (h *Host) arrive(d *Datagram) {
	w := h.world
	medium := packet.Socket
	if h.Device.FastPath && d.lane == packet.Direct {
		medium = packet.XDP
	}
	if h.Device.DropInput && medium == packet.Socket {
		w.recycle(d)
		return
	}
	box := &h.inboxes[medium]
	if h.Engine == nil && !d.bounced && !h.Device.NoICMP {
		w.InjectPortClosed(d.To, d.From, d.Data)
	}
	if h.Engine == nil || box.bytes+len(d.Data) > h.Device.Capacity {
		w.recycle(d)
		return
	}
	box.datagrams, box.bytes = append(box.datagrams, d), box.bytes+len(d.Data)
	if !box.polled {
		box.polled = true
		w.events.add(event{at: w.now.Add(h.Device.Latency[medium]), kind: poll, host: h, medium: medium})
	}
}

func (h *Host) perform(e event) {
	switch {
	case e.kind == call:
		h.Do(e.f)
		return
	case e.kind == poll:
		h.inboxes[e.medium].polled = false
		h.drain(e.medium)
	case h.alarmAt <= e.at:
		h.alarmAt = engine.Never
		h.expire()
	default:
		// An earlier alarm took this one's place.
		return
	}
	if h.Engine != nil && h.Application != nil {
		h.Application()
	}
	h.transmit()
}

func (h *Host) drain(medium packet.Medium) {
	box := &h.inboxes[medium]
	for _, d := range box.datagrams {
		if d.bounced {
			h.Engine.Fault(h.world.now, &packet.Fault{Remote: d.From, Port: h.localPort(d.To), Quote: d.Data, Err: errPortClosed, Kind: packet.PortClosed})
		} else {
			addr := packet.Addr{Local: h.Addr.Addr(), Remote: d.From, Port: h.localPort(d.To)}
			h.in = packet.In{Addr: addr, Data: d.Data, Medium: medium, Congested: d.congested}
			h.Engine.Receive(h.world.now, &h.in)
		}
		h.inspect()
		h.world.recycle(d)
	}
	box.datagrams, box.bytes = box.datagrams[:0], 0
}

func (h *Host) expire() {
	asOf := h.world.now.Add(-h.Device.DrainTime)
	if h.Engine == nil || h.Engine.Deadline() > asOf {
		return
	}
	for medium := range packet.Media {
		if len(h.inboxes[medium].datagrams) > 0 {
			h.drain(medium)
			h.Engine.Transmit(h.world.now)
		}
	}
	h.Engine.Expire(asOf)
	h.inspect()
	h.spins++
}

// transmit runs the engine's output and sets the alarm.
func (h *Host) transmit() {
	if h.Engine == nil {
		return
	}
	w := h.world
	h.Engine.Transmit(w.now)
	h.inspect()
	deadline := h.Engine.Deadline()
	if deadline > w.now.Add(-h.Device.DrainTime) {
		h.spins = 0
	}
	if deadline == engine.Never {
		return
	}
	deadline = max(deadline.Add(h.Device.DrainTime), w.now.Add(tick))
	if h.spins > maxSpins {
		w.Fail(fmt.Errorf("at %v: busy loop: the deadline of %v does not advance", w.Elapsed(), h.Addr))
	}
	if deadline < h.alarmAt {
		h.alarmAt = deadline
		w.events.add(event{at: deadline, kind: alarm, host: h})
	}
}

func (h *Host) inspect() {
	if h.Inspect != nil {
		h.Inspect()
	}
}
