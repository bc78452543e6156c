//go:build linux

package netinfo

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// ErrNoLink means that no interface has the name, index or address asked for.
var ErrNoLink = errors.New(`no such interface ("ip address" lists them)`)

// A Link is the state of a network interface at one moment.
type Link struct {
	Index int
	Name  string
	// Kind is the kernel's name for a virtual link's type, such as "veth", "vlan"
	// or "bridge", and "device" for hardware and loopback.
	Kind string
	MAC  [6]byte // zero unless Ethernet
	MTU  int
	// Master names the bridge, bond or other link of which this is a port, if any.
	Master, MasterKind string
	// Parent is the index of the link that this is stacked on, or of a veth's peer.
	// It is zero if there is none in this namespace.
	Parent int

	Ethernet bool // its frames have Ethernet headers; false for loopback
	Up       bool // administratively up, and with a carrier
	HasXDP   bool // a program is attached, in any mode
}

// LinkByName returns the interface with the given name.
func (n *Namespace) LinkByName(name string) (Link, error) {
	return locked(n, func() (Link, error) { return n.linkByNameLocked(name) })
}

// LinkByIndex returns the interface with the given index.
func (n *Namespace) LinkByIndex(index int) (Link, error) {
	return locked(n, func() (Link, error) { return n.linkByIndexLocked(index) })
}

// LinkHolding returns the interface to which addr is assigned: the one that
// its zone names if it has one, and otherwise the first.
func (n *Namespace) LinkHolding(addr netip.Addr) (Link, error) {
	return locked(n, func() (Link, error) {
		zone, err := n.zoneLocked(addr)
		if err != nil {
			return Link{}, err
		}
		assigned, err := n.addressesLocked(int(family(bare(addr))))
		if err != nil {
			return Link{}, err
		}
		for _, a := range assigned {
			if a.Addr == bare(addr) && (zone == 0 || zone == a.Link) {
				return n.linkByIndexLocked(a.Link)
			}
		}
		return Link{}, fmt.Errorf("interface with address %v: %w", addr, ErrNoLink)
	})
}

// Below returns the links on which link is stacked, at any depth: the ports of a
// bridge or bond, and the parent of a VLAN or macvlan, if that is in this namespace.
func (n *Namespace) Below(link Link) ([]Link, error) {
	if link.Kind == "device" || link.Kind == "veth" {
		return nil, nil // This spares a dump, which is slow on a host with many containers.
	}
	return locked(n, func() (below []Link, err error) {
		all, err := consistent(n.handle.LinkList)
		if err != nil {
			return nil, fmt.Errorf("list interfaces: %w", err)
		}
		seen := map[int]bool{link.Index: true}
		for uppers := []Link{link}; len(uppers) > 0; uppers = uppers[1:] {
			for _, candidate := range all {
				upper, attrs := uppers[0], candidate.Attrs()
				if seen[attrs.Index] || attrs.MasterIndex != upper.Index && attrs.Index != upper.Parent {
					continue
				}
				lower, err := n.describeLocked(candidate, nil)
				if err != nil {
					return nil, err
				}
				seen[lower.Index], below = true, append(below, lower)
				if lower.Kind != "veth" { // Its Parent is its peer.
					uppers = append(uppers, lower)
				}
			}
		}
		return below, nil
	})
}

// An Assignment is one of the host's addresses, without a zone, and the index of
// the link that holds it.
type Assignment struct {
	Addr netip.Addr
	Link int
}

// Addresses returns all of the host's addresses.
func (n *Namespace) Addresses() ([]Assignment, error) {
	return locked(n, func() ([]Assignment, error) { return n.addressesLocked(unix.AF_UNSPEC) })
}

func (n *Namespace) addressesLocked(family int) ([]Assignment, error) {
	list, err := consistent(func() ([]netlink.Addr, error) { return n.handle.AddrList(nil, family) })
	if err != nil {
		return nil, fmt.Errorf("list addresses: %w", err)
	}
	assigned := make([]Assignment, len(list))
	for i, a := range list {
		assigned[i] = Assignment{fromIP(a.IP), a.LinkIndex}
	}
	return assigned, nil
}

func (n *Namespace) linkByNameLocked(name string) (Link, error) {
	link, err := n.describeLocked(n.handle.LinkByName(name))
	if err != nil {
		return Link{}, fmt.Errorf("interface %q: %w", name, err)
	}
	return link, nil
}

func (n *Namespace) linkByIndexLocked(index int) (Link, error) {
	link, err := Link{}, ErrNoLink
	if index > 0 {
		link, err = n.describeLocked(n.handle.LinkByIndex(index))
	}
	if err != nil {
		return Link{}, fmt.Errorf("interface %d: %w", index, err)
	}
	return link, nil
}

func (n *Namespace) describeLocked(found netlink.Link, err error) (Link, error) {
	if errors.As(err, &netlink.LinkNotFoundError{}) {
		return Link{}, ErrNoLink
	}
	if err != nil {
		return Link{}, err
	}
	const up = unix.IFF_UP | unix.IFF_LOWER_UP
	attrs := found.Attrs()
	link := Link{
		Index:    attrs.Index,
		Name:     attrs.Name,
		Kind:     found.Type(),
		MTU:      attrs.MTU,
		Ethernet: attrs.EncapType == "ether",
		Up:       attrs.RawFlags&up == up,
		HasXDP:   attrs.Xdp != nil && attrs.Xdp.Attached,
	}
	if link.Ethernet {
		copy(link.MAC[:], attrs.HardwareAddr)
	}
	if attrs.NetNsID < 0 {
		link.Parent = attrs.ParentIndex
	}
	if attrs.MasterIndex != 0 {
		master, err := n.linkByIndexLocked(attrs.MasterIndex)
		if err != nil {
			return Link{}, err
		}
		// A VRF only chooses a routing table. Its members keep their addresses.
		if master.Kind != "vrf" {
			link.Master, link.MasterKind = master.Name, master.Kind
		}
	}
	return link, nil
}

// zoneLocked returns the index of the link that a link-local address's zone
// names, or 0. As in package net, a zone is a name first and a number second.
func (n *Namespace) zoneLocked(addr netip.Addr) (int, error) {
	if addr.Zone() == "" || !addr.IsLinkLocalUnicast() {
		return 0, nil
	}
	link, err := n.linkByNameLocked(addr.Zone())
	if index, notNumber := strconv.ParseInt(addr.Zone(), 10, 32); errors.Is(err, ErrNoLink) && notNumber == nil {
		link, err = n.linkByIndexLocked(int(index))
	}
	if err != nil {
		return 0, fmt.Errorf("zone of %v: %w", addr, err)
	}
	return link.Index, nil
}
