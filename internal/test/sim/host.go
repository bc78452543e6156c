package sim

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/driver"
	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// timeSlice is how long a starved host runs at a time.
const timeSlice = 500 * time.Microsecond

var errPortClosed = errors.New("connection refused")

// Host is one address, and the engine and driver that run there, if any.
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
	driver       *driver.Driver
	stalledUntil engine.Time
	inboxes      [packet.Media]inbox
	poller       poller
}

// AddHost returns a new host on Ethernet, whose port is closed.
func (w *World) AddHost(link Link) *Host {
	n := len(w.hosts) + 1
	addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}), 7000)
	h := &Host{Addr: addr, Link: link, Device: ethernet, world: w}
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
	if h.Engine, err = engine.New(config, h.port); err != nil {
		return err
	}
	h.poller = poller{host: h, watched: true, alarmAt: engine.Never}
	h.driver = driver.New(driver.Config{Lock: new(driver.Lock), Clock: h.world.Now, Poller: &h.poller, Pollable: true}, h.Engine)
	return nil
}

// Stop closes the port without a word, as a crash does.
func (h *Host) Stop() {
	h.Engine, h.port, h.driver = nil, nil, nil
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

// Do calls f, which may use the engine, as a goroutine that then goes about other things.
func (h *Host) Do(f func()) {
	if f(); h.driver != nil {
		h.advance()
	}
}

func (h *Host) advance() {
	h.poller.delivered = false
	h.driver.Lock()
	h.driver.AdvanceAt(h.world.now)
	if h.driver.Unlock(); h.poller.delivered {
		h.runApplication()
	}
}

func (h *Host) runApplication() {
	if h.Application == nil {
		return
	}
	if h.Application(); h.driver != nil && h.Engine.Active() {
		h.advance()
	}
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
		medium = h.Device.fastMedium()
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
	h.poller.notice(medium)
}

func (h *Host) perform(e event) {
	if e.kind == call {
		h.Do(e.f)
	} else if h.poller.wakes(e) {
		h.poller.turn(e.kind == alarm)
	}
}

func (h *Host) inspect() {
	if h.Inspect != nil {
		h.Inspect()
	}
}
