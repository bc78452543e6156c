//go:build linux

package netinfo

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// usableStates are those in which the kernel itself would send to a unicast neighbour.
const usableStates = unix.NUD_REACHABLE | unix.NUD_STALE | unix.NUD_DELAY | unix.NUD_PROBE | unix.NUD_PERMANENT

// Neighbour returns the Ethernet address that the kernel holds for addr on the
// link with the given index; ok is false if it has no usable one. Asking neither
// resolves nor refreshes an entry: sending through a socket does.
func (n *Namespace) Neighbour(link int, addr netip.Addr) (mac [6]byte, ok bool, err error) {
	entry, err := locked(n, func() (*netlink.Neigh, error) { return n.neighbourLocked(link, bare(addr)) })
	switch {
	case errors.Is(err, unix.ENOENT):
		return mac, false, nil
	case err != nil:
		return mac, false, fmt.Errorf("neighbour %v on interface %d: %w", addr, link, err)
	case entry.State&usableStates == 0 || len(entry.HardwareAddr) != len(mac):
		return mac, false, nil
	}
	return [6]byte(entry.HardwareAddr), true, nil
}

// BridgePort returns the index of the port on which a bridge last saw an Ethernet
// address, or zero. A bridge that filters VLANs knows none.
func (n *Namespace) BridgePort(bridge int, mac [6]byte) int {
	entry, err := locked(n, func() (*netlink.Neigh, error) {
		return n.entryLocked(&netlink.Ndmsg{Family: unix.AF_BRIDGE},
			nl.NewRtAttr(unix.NDA_LLADDR, mac[:]), nl.NewRtAttr(unix.NDA_MASTER, nl.Uint32Attr(uint32(bridge))))
	})
	if err != nil {
		return 0
	}
	return entry.LinkIndex
}

func (n *Namespace) neighbourLocked(link int, addr netip.Addr) (*netlink.Neigh, error) {
	if !addr.IsValid() {
		return nil, errNoAddress
	}
	return n.entryLocked(&netlink.Ndmsg{Family: family(addr), Index: uint32(link)}, nl.NewRtAttr(unix.NDA_DST, addr.AsSlice()))
}

// entryLocked asks for one entry, where netlink.Handle can only list them all.
func (n *Namespace) entryLocked(query ...nl.NetlinkRequestData) (*netlink.Neigh, error) {
	request := nl.NewNetlinkRequest(unix.RTM_GETNEIGH, 0)
	request.Sockets = map[int]*nl.SocketHandle{unix.NETLINK_ROUTE: n.raw}
	request.Data = query
	replies, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWNEIGH)
	switch {
	case errors.Is(err, unix.ENODEV):
		return nil, ErrNoLink
	case err != nil:
		return nil, err
	case len(replies) == 0:
		return nil, unix.ENOENT
	}
	return netlink.NeighDeserialize(replies[0])
}
