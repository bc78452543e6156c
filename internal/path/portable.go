//go:build !linux || android || srcp_portable

package path

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
)

// Pollable reports whether Poll can find packets, so that spinning on it pays.
const Pollable = false

const noXDP = "AF_XDP is not available on this system"

// Set is a UDP socket used through package net alone. A goroutine reads it all
// the time, so there is nothing to poll or watch. It learns nothing from ICMP,
// and leaves the choice of source address to the system.
type Set struct {
	binding
	config  Config
	conn    *net.UDPConn
	handler Handler
	buffer  []byte
	faults  []packet.Fault
	alarm   *time.Timer
	// whole4 and whole6 are set if packets of that IP version are never fragmented.
	whole4, whole6 bool
	// stopped is closed when the reading goroutine ends.
	stopped chan struct{}
}

// Detaching is false: nothing attaches.
func Detaching() bool { return false }

// Open binds the socket. Nothing is received before Start.
func Open(config Config) (*Set, error) {
	if config.Mode == XDP || config.Mode == Daemon {
		return nil, fmt.Errorf("%w: %s: use the path auto or udp", packet.ErrNoPath, noXDP)
	}
	if config.BusyPoll != 0 {
		return nil, errors.New("busy polling is not available on this system: leave Config.BusyPoll zero")
	}
	conn, bound, err := listen(config)
	if err != nil {
		return nil, err
	}
	// Some systems refuse a large buffer where Linux would cap it; the default
	// one then costs only speed.
	_, _ = conn.SetReadBuffer(socketBuffer), conn.SetWriteBuffer(socketBuffer)
	s := &Set{binding: bound, config: config, conn: conn, buffer: make([]byte, assumedMTU), alarm: time.NewTimer(time.Hour)}
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { s.whole4, s.whole6 = forbidFragments(fd) }) // Route allows for a failure.
	}
	return s, nil
}

// Namespace is the same for all Sets.
func (s *Set) Namespace() uint64 { return 0 }

// Start begins to pass packets to handler.
func (s *Set) Start(handler Handler) {
	s.handler, s.stopped = handler, make(chan struct{})
	go s.read()
}

func (s *Set) read() {
	defer close(s.stopped)
	buffer := make([]byte, packet.MaxBatchBytes)
	datagram := make([]packet.In, 1)
	for {
		n, from, err := s.conn.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			from = netip.AddrPortFrom(from.Addr().Unmap(), from.Port())
			datagram[0] = packet.In{Addr: packet.Addr{Remote: from}, Data: buffer[:n]}
			s.handler.Deliver(datagram)
		}
	}
}

// Close releases everything. No other call may be in progress or follow.
func (s *Set) Close() {
	_ = s.conn.Close() // Nothing is buffered that could be lost.
	s.alarm.Stop()
	if s.stopped != nil {
		<-s.stopped
	}
}

// Publish does nothing: there is no daemon to tell.
func (s *Set) Publish(packet.Health) {}

// Weigh does nothing: there is no program to suspend.
func (s *Set) Weigh(packet.Inflow) {}

// BeginDraining does nothing: no setting has been changed.
func (s *Set) BeginDraining() {}

// OfferPort does nothing: the port stays bound until the Set is closed.
func (s *Set) OfferPort(Owner) {}

// Poll finds nothing.
func (s *Set) Poll(time.Duration) bool { return false }

// Drain finds nothing.
func (s *Set) Drain() {}

// Watch does nothing.
func (s *Set) Watch() {}

// Unwatch does nothing.
func (s *Set) Unwatch() {}

// Doze does nothing.
func (s *Set) Doze() {}

// SetAlarm makes Wait return after d, in place of any earlier alarm.
func (s *Set) SetAlarm(d time.Duration) { s.alarm.Reset(d) }

// Wait blocks until the alarm.
func (s *Set) Wait() (alarm bool) {
	<-s.alarm.C
	return true
}

// Capacity is a guess at the receive buffer, which package net does not report.
func (s *Set) Capacity() int { return 256 << 10 }

// Send implements packet.Network.
func (s *Set) Send(to packet.Addr, b []byte) {
	// A packet above the MTU is plain loss: it is how a probe fails.
	if _, err := s.conn.WriteToUDPAddrPort(b, to.Remote); err != nil && !errors.Is(err, errTooLarge) {
		s.faults = append(s.faults, unsent(to.Remote, b, err))
	}
}

// Hasten does nothing: packets leave as they are committed.
func (s *Set) Hasten() {}

// Flush implements packet.Network.
func (s *Set) Flush() (faults []packet.Fault, again bool) {
	faults, s.faults = s.faults, s.faults[:0]
	for i := range faults {
		faults[i].Port = s.local.Port()
	}
	return faults, false
}

// Route implements packet.Network.
func (s *Set) Route(to packet.Addr) (packet.Route, error) {
	r := &route{set: s, to: to, info: packet.RouteInfo{MaxSize: payloadSize(to.Remote.Addr(), assumedMTU), Reason: noXDP}}
	if s.config.Mode == UDP {
		r.info.Reason = udpRequested
	}
	if is4 := to.Remote.Addr().Is4(); is4 && !s.whole4 || !is4 && !s.whole6 {
		r.info.MaxSize = unprobedSize
		r.info.Reason += "; the socket lacks MTU discovery"
	}
	logRoute(s.config.Logger, to.Remote.Addr(), &r.info)
	return r, nil
}

func (s *Set) zoneName(zone string) (string, error) {
	link, err := net.InterfaceByName(zone)
	if index, notNumber := strconv.Atoi(zone); notNumber == nil {
		link, err = net.InterfaceByIndex(index)
	}
	if err != nil {
		return "", err
	}
	return link.Name, nil
}

type route struct {
	set  *Set
	to   packet.Addr
	info packet.RouteInfo
}

func (r *route) Info() *packet.RouteInfo { return &r.info }

func (r *route) Reserve(_ packet.Lane, size, _ int) []byte {
	r.set.buffer = r.set.buffer[:size]
	return r.set.buffer
}

func (r *route) Commit() packet.Medium {
	r.set.Send(r.to, r.set.buffer)
	return packet.Socket
}

func (r *route) Close() {}
