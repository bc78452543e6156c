//go:build linux && !android && !srcp_portable

package mux

import (
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/medium/udp"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// Port is a bound socket.
type Port struct {
	mux    *Mux
	socket *udp.Socket
	// users counts the owner and the open Routes. It and bulkQueued belong to the driver's lock.
	users int
	// bulkQueued is set from a long batch on the socket until it is seen to have left.
	bulkQueued bool
}

// Bind opens a socket for a dialled stream. If ipv4 is set, it need reach no IPv6 peer.
// AddPort or Discard must follow.
func Bind(config Config, ipv4 bool) (p *Port, err error) {
	p = &Port{users: 1}
	if config.Address == "" && config.Network != "udp6" {
		p.socket, err = udp.Ephemeral(ipv4 || config.Network == "udp4")
	} else {
		p.socket, err = udp.Open(config.Network, config.Address)
	}
	return p, err
}

// Namespace tells apart the network namespaces of ports. It is for the goroutine that called Bind.
func (p *Port) Namespace() uint64 {
	// The socket answers in a tenth of the time that /proc takes.
	if cookie := p.socket.NamespaceCookie(); cookie != 0 {
		return cookie
	}
	id, _ := netinfo.CurrentID()
	return id.Inode()
}

// Discard closes a Port that no Mux has.
func (p *Port) Discard() { p.socket.Close() }

// AddPort begins to use a Port from Bind. If it fails, it closes it.
func (m *Mux) AddPort(p *Port) error {
	err := m.setBusyPoll(p.socket)
	// Only a name that has come to mean another address allows this.
	if m.ports[p.Addr().Port()] != nil {
		err = os.NewSyscallError("bind", unix.EADDRINUSE)
	}
	if err != nil {
		p.Discard()
		return err
	}
	p.mux = m
	p.socket.Resemble(m.own.socket)
	if err = m.group.Load().Add(p.socket); err == nil {
		m.ports[p.Addr().Port()] = p
	}
	return err
}

// Addr returns the address that the socket is bound to.
func (p *Port) Addr() netip.AddrPort { return p.socket.Local }

// Canonical returns the form in which a peer's packets will name it, or an error
// if there can be no such peer.
func (p *Port) Canonical(to netip.AddrPort) (netip.AddrPort, error) {
	return p.socket.Canonical(to, p.socket.Zones.Canonical)
}

// Close closes a dialled stream's socket, once its Routes have been closed too. It needs the driver's lock.
func (p *Port) Close() {
	if p.users--; p.users > 0 {
		return
	}
	m, number := p.mux, p.Addr().Port()
	if m.sending == p.socket {
		m.flushSocket()
		m.sending = nil
	}
	for _, fast := range *m.media.Load() {
		fast.Release(number)
	}
	delete(m.ports, number)
	m.group.Load().Remove(p.socket)
}

// port returns nil for one that has been closed.
func (m *Mux) port(number uint16) *Port {
	if m.config.Dialling {
		return m.ports[number]
	}
	return &m.own
}
