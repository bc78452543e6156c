//go:build linux && !android && !srcp_portable

package mux

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/medium/epoll"
	"github.com/srcp/srcp/internal/medium/shm"
	"github.com/srcp/srcp/internal/medium/udp"
	"github.com/srcp/srcp/internal/medium/xdp"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route"
	"github.com/srcp/srcp/xsk"
)

// Pollable reports whether Poll can find packets, so that spinning on it pays.
const Pollable = true

// Mux is a driver's sockets and media.
type Mux struct {
	config Config
	// own is the endpoint's port. When dialling, its socket is unbound and stands for the streams'.
	own    Port
	table  *route.Table
	poller *epoll.Poller
	// handler is set by Start, before any packet is delivered.
	handler Handler

	// These are replaced under the driver's lock, and read by the receiver without it. group
	// has the dialled streams' sockets, or those that a closed listener has connected.
	media atomic.Pointer[[]medium.Medium]
	group atomic.Pointer[udp.Group]

	// These belong to the driver's lock.
	ports map[uint16]*Port
	// sending is the socket that may have packets queued, and reserving the medium.
	sending   *udp.Socket
	reserving medium.Medium
	// faults is what the next Flush returns, and reported what the last did.
	faults, reported []packet.Fault
	// polled is set between Unwatch and Watch.
	polled   bool
	handover handover
	// hub is nil until a session wants shared memory.
	hub *shm.Hub

	// receiving is held by the receiver, so that RemoveMedium can wait for it.
	receiving sync.Mutex
	reception reception
}

// Open binds an endpoint's socket. Nothing is received before Start.
func Open(config Config) (m *Mux, err error) {
	m = &Mux{config: config, ports: map[uint16]*Port{}}
	m.media.Store(new([]medium.Medium))
	if config.Dialling {
		m.own.socket, err = udp.Unbound(config.Network == "udp4")
	} else {
		m.own.socket, err = udp.Listen(config.Network, config.Address)
	}
	if err != nil {
		return nil, err
	}
	if err := m.openPoller(); err != nil {
		m.closeSockets()
		return nil, err
	}
	m.own.mux, m.own.users = m, 1
	m.table = route.NewTable(config.Config, m.own.socket, m.poller, tableOwner{m})
	return m, nil
}

func (m *Mux) openPoller() (err error) {
	if err := m.setBusyPoll(m.own.socket); err != nil {
		return err
	}
	if !m.config.Dialling {
		m.poller, err = epoll.New(m.own.socket.FD())
		return err
	}
	group, err := udp.NewGroup()
	if err != nil {
		return err
	}
	m.group.Store(group)
	if m.poller, err = epoll.New(); err != nil {
		return err
	}
	if err = m.poller.AddSet(group.FD()); err != nil {
		m.poller.Close()
	}
	return err
}

func (m *Mux) setBusyPoll(s *udp.Socket) error {
	if m.config.BusyPoll == 0 {
		return nil
	}
	return xsk.SetBusyPoll(s.FD(), m.config.BusyPoll)
}

// Detaching reports whether a zero-copy attachment is left to Muxes that are all inactive.
func Detaching() bool { return xdp.Detaching() }

// Namespace tells apart the network namespaces of Muxes.
func (m *Mux) Namespace() uint64 { return m.table.Namespace() }

// Port returns an endpoint's own.
func (m *Mux) Port() *Port { return &m.own }

// Start begins to pass packets to handler.
func (m *Mux) Start(handler Handler) {
	m.handler = handler
	m.poller.Arm()
}

// Prepare is that of route.Table. It must follow Start.
func (m *Mux) Prepare() error { return m.table.Prepare() }

// Prepared is that of route.Table.
func (m *Mux) Prepared() bool { return m.table.Prepared() }

// SetActive is that of route.Table.
func (m *Mux) SetActive(active bool) { m.table.SetActive(active) }

// Settle is that of route.Table.
func (m *Mux) Settle() { m.table.Settle() }

// Close releases everything. No other call may be in progress or follow.
func (m *Mux) Close() {
	if m.hub != nil {
		m.hub.Close()
	}
	m.table.Close()
	m.poller.Close()
	m.closeSockets()
	m.handover.withdraw()
}

func (m *Mux) closeSockets() {
	if group := m.group.Load(); group != nil {
		group.Close()
	}
	m.own.socket.Close()
}

// Unwatch promises that the driver will Poll, or call Watch, very soon. Until
// then, arriving packets wake nobody.
func (m *Mux) Unwatch() {
	m.poller.Disarm()
	m.watchMedia(false)
}

// Watch makes the next packet end Wait, or be delivered by another goroutine.
func (m *Mux) Watch() {
	m.poller.Arm()
	m.watchMedia(true)
}

// Doze keeps the sockets from ending Wait until the next Watch. The media stay watched.
func (m *Mux) Doze() { m.poller.Disarm() }

func (m *Mux) watchMedia(watch bool) {
	m.polled = !watch
	for _, fast := range *m.media.Load() {
		fast.Watch(watch)
	}
}

// SetAlarm makes Wait return after d, in place of any earlier alarm.
func (m *Mux) SetAlarm(d time.Duration) { m.poller.SetAlarm(d) }

// Wait blocks until the alarm, or until a watched socket has something to Drain.
func (m *Mux) Wait() (alarm bool) {
	w, _ := m.poller.Wait()
	if w.Fault {
		m.own.socket.NoteFault()
	}
	return w.Alarm
}

// Observe passes the engine's totals to the media.
func (m *Mux) Observe(health packet.Health, inflow packet.Inflow) {
	for _, fast := range *m.media.Load() {
		fast.Observe(health, inflow)
	}
}

// tableOwner is the Mux as its route.Table sees it.
type tableOwner struct{ *Mux }

func (o tableOwner) Deliver(datagrams []packet.In) { o.handler.Deliver(datagrams) }

func (o tableOwner) Report(fault *packet.Fault) { o.handler.Report(fault) }

func (o tableOwner) Rerouted() { o.handler.Rerouted() }

func (o tableOwner) AddMedium(fast medium.Medium) {
	o.config.Lock.Lock()
	defer o.config.Lock.Unlock()
	o.addMedium(fast)
}

func (m *Mux) addMedium(fast medium.Medium) {
	media := append(slices.Clone(*m.media.Load()), fast)
	m.media.Store(&media)
	fast.Watch(!m.polled)
}

func (o tableOwner) RemoveMedium(fast medium.Medium) {
	o.receiving.Lock()
	defer o.receiving.Unlock()
	o.config.Lock.Lock()
	defer o.config.Lock.Unlock()
	o.removeMedium(fast)
}

func (m *Mux) removeMedium(fast medium.Medium) {
	media := slices.DeleteFunc(slices.Clone(*m.media.Load()), func(other medium.Medium) bool { return other == fast })
	m.media.Store(&media)
	if fast.Flush(); m.reserving == fast {
		m.reserving = nil
	}
}
