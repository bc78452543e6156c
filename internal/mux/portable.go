//go:build !linux || android || srcp_portable

package mux

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/srcp/srcp/internal/medium/udp"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route"
)

// Pollable reports whether Poll can find packets, so that spinning on it pays.
const Pollable = false

const noXDP = "AF_XDP is not available on this system"

// Mux is UDP sockets used through package net alone. A goroutine reads each all
// the time, so there is nothing to poll or watch. It learns nothing from ICMP,
// and leaves the choice of source address to the system.
type Mux struct {
	config  Config
	own     *Port
	ports   map[uint16]*Port
	handler Handler
	buffer  []byte
	faults  []packet.Fault
	alarm   *time.Timer
	readers sync.WaitGroup
}

// Port is a bound socket.
type Port struct {
	mux     *Mux
	conn    *net.UDPConn
	binding udp.Binding
	// whole4 and whole6 are set if packets of that IP version are never fragmented.
	whole4, whole6 bool
	// users counts the owner and the open Routes.
	users int
}

// Detaching is false: nothing attaches.
func Detaching() bool { return false }

// Open binds an endpoint's socket. Nothing is received before Start.
func Open(config Config) (m *Mux, err error) {
	if config.Mode.Demanded() {
		return nil, fmt.Errorf("%w: %s: use the path auto or udp", packet.ErrNoPath, noXDP)
	}
	if config.BusyPoll != 0 {
		return nil, errors.New("busy polling is not available on this system: leave Config.BusyPoll zero")
	}
	m = &Mux{config: config, ports: map[uint16]*Port{}, buffer: make([]byte, udp.AssumedMTU), alarm: time.NewTimer(time.Hour)}
	if !config.Dialling {
		if m.own, err = Bind(config, false); err != nil {
			return nil, err
		}
		m.own.mux = m
	}
	return m, nil
}

// Bind opens a socket for a dialled stream. AddPort or Discard must follow.
func Bind(config Config, _ bool) (*Port, error) {
	conn, bound, err := udp.Bind(config.Network, config.Address)
	if err != nil {
		return nil, err
	}
	// Some systems refuse a large buffer where Linux would cap it; the default
	// one then costs only speed.
	_, _ = conn.SetReadBuffer(udp.Buffer), conn.SetWriteBuffer(udp.Buffer)
	p := &Port{conn: conn, binding: bound, users: 1}
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { p.whole4, p.whole6 = forbidFragments(fd) }) // Route allows for a failure.
	}
	return p, nil
}

// Namespace is the same for all Ports.
func (p *Port) Namespace() uint64 { return 0 }

// Discard closes a Port that no Mux has.
func (p *Port) Discard() { _ = p.conn.Close() }

// AddPort begins to use a Port from Bind. If it fails, it closes it.
func (m *Mux) AddPort(p *Port) error {
	if m.ports[p.Addr().Port()] != nil {
		return errors.Join(syscall.EADDRINUSE, p.conn.Close())
	}
	p.mux, m.ports[p.Addr().Port()] = m, p
	m.readers.Go(p.read)
	return nil
}

// Port returns an endpoint's own.
func (m *Mux) Port() *Port { return m.own }

// Addr returns the address that the socket is bound to.
func (p *Port) Addr() netip.AddrPort { return p.binding.Local }

// Canonical returns the form in which a peer's packets will name it.
func (p *Port) Canonical(to netip.AddrPort) (netip.AddrPort, error) {
	return p.binding.Canonical(to, zoneName)
}

func zoneName(zone string) (string, error) {
	link, err := net.InterfaceByName(zone)
	if index, notNumber := strconv.Atoi(zone); notNumber == nil {
		link, err = net.InterfaceByIndex(index)
	}
	if err != nil {
		return "", err
	}
	return link.Name, nil
}

// Close closes a dialled stream's socket, once its Routes have been closed too.
func (p *Port) Close() {
	if p.users--; p.users == 0 {
		delete(p.mux.ports, p.Addr().Port())
		_ = p.conn.Close() // Nothing is buffered that could be lost.
	}
}

func (p *Port) read() {
	buffer := make([]byte, packet.MaxBatchBytes)
	datagram := make([]packet.In, 1)
	for {
		n, from, err := p.conn.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			from = netip.AddrPortFrom(from.Addr().Unmap(), from.Port())
			datagram[0] = packet.In{Addr: packet.Addr{Remote: from, Port: p.Addr().Port()}, Data: buffer[:n]}
			p.mux.handler.Deliver(datagram)
		}
	}
}

// Namespace is the same for all Muxes.
func (m *Mux) Namespace() uint64 { return 0 }

// Start begins to pass packets to handler.
func (m *Mux) Start(handler Handler) {
	if m.handler = handler; m.own != nil {
		m.config.Lock.Lock()
		defer m.config.Lock.Unlock()
		_ = m.AddPort(m.own) // It is the first.
	}
}

// Close releases everything. No other call may be in progress or follow.
func (m *Mux) Close() {
	for _, p := range m.ports {
		_ = p.conn.Close()
	}
	m.alarm.Stop()
	m.readers.Wait()
}

// Prepare has nothing to do.
func (m *Mux) Prepare() error { return nil }

// Prepared is true.
func (m *Mux) Prepared() bool { return true }

// Observe does nothing: there is no daemon to tell, or program to suspend.
func (m *Mux) Observe(packet.Health, packet.Inflow) {}

// SetActive does nothing: no setting has been changed.
func (m *Mux) SetActive(bool) {}

// Settle does nothing.
func (m *Mux) Settle() {}

// OfferPort does nothing: the port stays bound until the Mux is closed.
func (m *Mux) OfferPort(Owner) {}

// Poll finds nothing.
func (m *Mux) Poll(time.Duration) bool { return false }

// Drain finds nothing.
func (m *Mux) Drain(bool) (done bool) { return true }

// Watch does nothing.
func (m *Mux) Watch() {}

// Unwatch does nothing.
func (m *Mux) Unwatch() {}

// Doze does nothing.
func (m *Mux) Doze() {}

// SetAlarm makes Wait return after d, in place of any earlier alarm.
func (m *Mux) SetAlarm(d time.Duration) { m.alarm.Reset(d) }

// Wait blocks until the alarm.
func (m *Mux) Wait() (alarm bool) {
	<-m.alarm.C
	return true
}

// Capacity is a guess at the receive buffer, which package net does not report.
func (m *Mux) Capacity(senders int) int { return m.config.socketShare(256<<10, senders) }

// Send implements packet.Network.
func (m *Mux) Send(to packet.Addr, b []byte) {
	p := m.ports[to.Port]
	if p == nil {
		return
	}
	// A packet above the MTU is plain loss: it is how a probe fails.
	if _, err := p.conn.WriteToUDPAddrPort(b, to.Remote); err != nil && !errors.Is(err, udp.ErrTooLarge) {
		m.faults = append(m.faults, udp.Unsent(to, b, err))
	}
}

// Hasten does nothing: packets leave as they are committed.
func (m *Mux) Hasten() {}

// Flush implements packet.Network.
func (m *Mux) Flush() (faults []packet.Fault, again bool) {
	faults, m.faults = m.faults, m.faults[:0]
	return faults, false
}

// Route implements packet.Network.
func (m *Mux) Route(to packet.Addr) (packet.Route, error) {
	p := m.ports[to.Port]
	if p == nil {
		return nil, fmt.Errorf("%w: %w", packet.ErrNoPath, net.ErrClosed)
	}
	p.users++
	r := &sessionRoute{port: p, to: to, info: packet.RouteInfo{MaxSize: udp.PayloadSize(to.Remote.Addr(), udp.AssumedMTU), Reason: noXDP}}
	if m.config.Mode == route.UDP {
		r.info.Reason = route.UDPRequested
	}
	if is4 := to.Remote.Addr().Is4(); is4 && !p.whole4 || !is4 && !p.whole6 {
		r.info.MaxSize = udp.UnprobedSize
		r.info.Reason += "; the socket lacks MTU discovery"
	}
	m.config.Log(to.Remote.Addr(), &r.info)
	return r, nil
}

type sessionRoute struct {
	port *Port
	to   packet.Addr
	info packet.RouteInfo
}

func (r *sessionRoute) Info() *packet.RouteInfo { return &r.info }

func (r *sessionRoute) Reserve(_ packet.Lane, size, _ int) []byte {
	m := r.port.mux
	m.buffer = m.buffer[:size]
	return m.buffer
}

// Offer and TakeOffer are never called, since MayShare is clear.
func (r *sessionRoute) Offer() []byte         { return nil }
func (r *sessionRoute) TakeOffer([]byte) bool { return false }

func (r *sessionRoute) Commit() packet.Medium {
	r.port.mux.Send(r.to, r.port.mux.buffer)
	return packet.Socket
}

func (r *sessionRoute) Close() { r.port.Close() }
