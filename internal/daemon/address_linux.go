package daemon

import (
	"maps"
	"net/netip"

	"github.com/srcp/srcp/internal/route/netinfo"
)

// addressSet holds the host's addresses. Only a link-local one has its Link set.
type addressSet map[netinfo.Assignment]bool

func scoped(addr netip.Addr, link int) netinfo.Assignment {
	if !addr.Is6() || !addr.IsLinkLocalUnicast() {
		link = 0
	}
	return netinfo.Assignment{Addr: addr, Link: link}
}

// holds reports whether this host may use addr on a link that leaves it.
func (d *Daemon) holds(addr netip.Addr, link int) bool {
	return !addr.IsLoopback() && (*d.addresses.Load())[scoped(addr, link)]
}

func (d *Daemon) readAddresses() (changed bool) {
	list, err := d.namespace.Addresses()
	if err != nil {
		d.config.Logger.Warn("cannot list the host's addresses", "error", err)
		return false
	}
	set := addressSet{}
	for _, a := range list {
		set[scoped(a.Addr, a.Link)] = true
	}
	return !maps.Equal(set, *d.addresses.Swap(&set))
}
