package sim

import (
	"net/netip"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// firstDialPort is where Linux starts its ephemeral ports.
const firstDialPort = 32768

// StartDialler is Start for an engine that does not listen and has no port of its own,
// like the one that a process's dialled streams share.
func (h *Host) StartDialler(config engine.Config) error {
	config.Listen, config.Port = false, 0
	return h.start(config)
}

// DialAddr opens another port on the host, and returns the address for Engine.Dial.
func (h *Host) DialAddr(to netip.AddrPort) packet.Addr {
	if h.dialPorts == nil {
		h.dialPorts = map[uint16]bool{}
	}
	port := uint16(firstDialPort + len(h.dialPorts))
	h.dialPorts[port] = true
	h.world.hosts[h.source(port)] = h
	return packet.Addr{Remote: to, Port: port}
}

// source is the address at which others see one of the host's ports.
func (h *Host) source(port uint16) netip.AddrPort {
	if h.dialPorts[port] {
		return netip.AddrPortFrom(h.Addr.Addr(), port)
	}
	return h.Public()
}

// localPort is the inverse of source.
func (h *Host) localPort(to netip.AddrPort) uint16 {
	if h.dialPorts[to.Port()] {
		return to.Port()
	}
	return h.Addr.Port()
}
