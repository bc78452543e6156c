//go:build linux

package netinfo

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A Route is how the kernel would send a packet. Its addresses have no zones.
type Route struct {
	Link   Link
	Source netip.Addr
	// NextHop is the gateway if there is one, and otherwise the destination.
	// An IPv4 route may have an IPv6 gateway.
	NextHop netip.Addr
	// MTU is the link's, unless the route's own or a learnt path MTU is smaller.
	MTU int
	// Local is set if the destination is this host.
	Local bool
}

// Route returns the route from src to dst. If src is the zero Addr or a
// wildcard, the kernel chooses the source. The zone of a link-local dst, or
// failing that of src, chooses the link; it may be a name or a number.
//
// Routing rules that select by protocol, port or mark are not applied.
func (n *Namespace) Route(src, dst netip.Addr) (Route, error) {
	route, err := locked(n, func() (Route, error) { return n.routeLocked(src, dst) })
	if err != nil {
		return Route{}, fmt.Errorf("route to %v: %w", dst, err)
	}
	return route, nil
}

func (n *Namespace) routeLocked(src, dst netip.Addr) (Route, error) {
	zone, err := n.zoneLocked(dst)
	if err == nil && zone == 0 {
		zone, err = n.zoneLocked(src)
	}
	if err != nil {
		return Route{}, err
	}
	if src, dst, err = barePair(src, dst); err != nil {
		return Route{}, err
	}
	routes, err := n.handle.RouteGetWithOptions(dst.AsSlice(), &netlink.RouteGetOptions{SrcAddr: src.AsSlice(), OifIndex: zone})
	if err != nil {
		return Route{}, err
	}
	if len(routes) == 0 {
		return Route{}, unix.ENETUNREACH
	}
	found := &routes[0]
	link, err := n.linkByIndexLocked(found.LinkIndex)
	if err != nil {
		return Route{}, err
	}
	return Route{
		Link:    link,
		Source:  cmp.Or(src, fromIP(found.Src)),
		NextHop: cmp.Or(gateway(found), dst),
		MTU:     min(cmp.Or(found.MTU, link.MTU), link.MTU),
		Local:   found.Type == unix.RTN_LOCAL || found.Type == unix.RTN_ANYCAST,
	}, nil
}

func gateway(route *netlink.Route) netip.Addr {
	if via, ok := route.Via.(*netlink.Via); ok {
		return fromIP(via.Addr)
	}
	return fromIP(route.Gw)
}
