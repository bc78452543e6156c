package sim

import "net/netip"

// Rebind has others see the host at public, as when a NAT gives it a new mapping. Packets
// for the last such address are lost. The host itself notices nothing.
func (h *Host) Rebind(public netip.AddrPort) {
	h.world.hosts[h.Public()] = nil
	h.public, h.world.hosts[public] = public, h
}

// Public is the address at which others see the host.
func (h *Host) Public() netip.AddrPort {
	if h.public.IsValid() {
		return h.public
	}
	return h.Addr
}
