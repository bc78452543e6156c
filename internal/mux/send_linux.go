//go:build linux && !android && !srcp_portable

package mux

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/medium/udp"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route"
)

// Capacity implements packet.Network.
func (m *Mux) Capacity(senders int) int {
	// This leaves room in a receive ring for packets that are not full.
	const payloadPerFrame = 1024
	socket := m.config.socketShare(m.own.socket.Capacity(), senders)
	for _, fast := range *m.media.Load() {
		switch ring := fast.Backlog() * payloadPerFrame; {
		case ring == 0:
		case m.table.BulkBySocket(fast):
			return min(m.config.socketShare(ring, senders), socket)
		default:
			return ring / senders
		}
	}
	return socket
}

// Send implements packet.Network.
func (m *Mux) Send(to packet.Addr, b []byte) {
	if p := m.port(to.Port); p != nil {
		copy(m.reserveOnSocket(p.socket, &to, len(b), 1), b)
	}
}

// reserveOnSocket keeps packets in order as they change medium.
func (m *Mux) reserveOnSocket(s *udp.Socket, to *packet.Addr, size, most int) []byte {
	m.flushMedium()
	if m.sending != s && !m.flushSocket() {
		return nil
	}
	m.sending = s
	return s.Reserve(to, size, most)
}

func (m *Mux) flushMedium() {
	if m.reserving != nil {
		m.reserving.Flush()
		m.reserving = nil
	}
}

// flushSocket reports whether everything has left.
func (m *Mux) flushSocket() (done bool) {
	s := m.sending
	if s == nil {
		return true
	}
	if done = s.Flush(); done {
		m.sending = nil
	}
	if len(s.Refusals) > 0 {
		m.explainRefusals(s)
	}
	return done
}

// explainRefusals turns a socket's refusals into Faults.
func (m *Mux) explainRefusals(s *udp.Socket) {
	for _, r := range s.Refusals {
		// A packet above the MTU is plain loss, and the route will give the new size.
		tooLarge := errors.Is(r.Err, udp.ErrTooLarge)
		if e := m.table.Find(medium.Ends{Local: r.Local, Remote: r.Remote.Addr()}); e != nil {
			e.Refused()
			if current, _ := e.Route(); current.Trouble != "" {
				r.Err = fmt.Errorf("%s: %w", current.Trouble, r.Err)
			}
		}
		if !tooLarge {
			m.faults = append(m.faults, r.Fault)
		}
	}
	s.Refusals = s.Refusals[:0]
}

// Hasten implements packet.Network.
func (m *Mux) Hasten() {
	m.flushMedium()
	m.flushSocket()
}

// Flush implements packet.Network.
func (m *Mux) Flush() (faults []packet.Fault, again bool) {
	m.reserving = nil
	for _, fast := range *m.media.Load() {
		again = !fast.Flush() || again
	}
	again = !m.flushSocket() || again
	m.reported, m.faults = m.faults, m.reported[:0]
	return m.reported, again
}

// Route implements packet.Network.
func (m *Mux) Route(to packet.Addr) (packet.Route, error) {
	p := m.port(to.Port)
	if p == nil {
		return nil, route.NoPath(net.ErrClosed)
	}
	e := m.table.Acquire(medium.Ends{Local: to.Local, Remote: to.Remote.Addr()})
	if r, _ := e.Route(); m.config.Mode.Demanded() {
		// Once a session is under way, it and its like carry on by the socket.
		switch {
		case !r.Settled:
			e.Release()
			return nil, packet.ErrPending
		case r.Err != nil && !e.Shared():
			e.Release()
			return nil, route.NoPath(r.Err)
		}
	}
	p.users++
	r := &sessionRoute{port: p, entry: e, to: to}
	r.Info()
	return r, nil
}

// sessionRoute implements packet.Route.
type sessionRoute struct {
	port  *Port
	entry *route.Entry
	to    packet.Addr
	// current and trusted are as of the last Info. claimed is set once current's hop knows the port.
	current          *route.Route
	trusted, claimed bool
	// What is reserved is on medium.
	medium packet.Medium
	// sharing is nil until the session wants shared memory.
	sharing *sharing
}

func (r *sessionRoute) Info() *packet.RouteInfo {
	current, trusted := r.entry.Route()
	if r.trusted = trusted; current != r.current {
		r.current, r.claimed = current, false
	}
	if r.sharing != nil {
		return r.sharing.describe(current.Info)
	}
	return current.Info
}

func (r *sessionRoute) Reserve(lane packet.Lane, size, most int) []byte {
	p, m := r.port, r.port.mux
	if r.sharing != nil && lane != packet.Kernel {
		if b := r.reserveShared(size, most); b != nil {
			return b
		}
	}
	if hop := r.current.Fast; hop != nil && lane != packet.Kernel && size <= r.current.FastSize && r.trusted {
		if fast := hop.Medium(); r.mayUse(fast, lane) {
			if m.reserving != fast {
				m.flushMedium()
			}
			m.reserving, r.medium = fast, r.current.Info.Medium
			return hop.Reserve(size)
		}
	}
	r.medium = packet.Socket
	if r.current.Trouble != "" && m.config.Dialling {
		// The stream has lost its address. The kernel chooses another, and the peer follows.
		to := r.to
		to.Local = netip.Addr{}
		return m.reserveOnSocket(p.socket, &to, size, most)
	}
	return m.reserveOnSocket(p.socket, &r.to, size, most)
}

func (r *sessionRoute) mayUse(fast medium.Medium, lane packet.Lane) bool {
	p, m := r.port, r.port.mux
	if !slices.Contains(*m.media.Load(), fast) {
		return false
	}
	// A brief stream never gets here, and so never pays for a claim.
	if r.claimed = r.claimed || r.current.Fast.Claim(medium.Port{Number: r.to.Port, Socket: p.socket.FD()}); !r.claimed {
		return false
	}
	if lane == packet.Bulk && m.table.BulkBySocket(fast) {
		p.bulkQueued = true
		return false
	}
	// This keeps packets in order as they change medium. A ping that overtook
	// batches in a slow qdisc would have them all declared lost, again and again.
	m.flushSocket()
	p.bulkQueued = p.bulkQueued && p.socket.Backlogged()
	return !p.bulkQueued
}

func (r *sessionRoute) Commit() packet.Medium {
	if r.medium == packet.SharedMemory {
		r.sharing.binding.Commit()
	} else if r.medium != packet.Socket {
		r.current.Fast.Commit(r.to.Port, r.to.Remote.Port())
	}
	return r.medium
}

func (r *sessionRoute) Close() {
	if r.sharing != nil {
		r.sharing.binding.Close()
	}
	r.port.mux.releaseConnected(r.to)
	r.entry.Release()
	r.port.Close()
}
