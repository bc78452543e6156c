package srcpd

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// xdpFeatures is what a driver says it can do: enum netdev_xdp_act in linux/netdev.h.
type xdpFeatures uint64

const (
	xdpBasic    xdpFeatures = 1 << 0
	xdpRedirect xdpFeatures = 1 << 1
	xdpZeroCopy xdpFeatures = 1 << 3
)

func (f xdpFeatures) allowDriverMode() bool { return f&xdpBasic != 0 && f&xdpRedirect != 0 }

// From linux/netdev.h, which package unix does not cover.
const (
	netdevVersion     = 1
	netdevGet         = 1 // NETDEV_CMD_DEV_GET
	netdevIndex       = 1 // NETDEV_A_DEV_IFINDEX
	netdevXDPFeatures = 3 // NETDEV_A_DEV_XDP_FEATURES
)

var errNoFeatures = errors.New("this kernel does not report drivers' XDP features")

// queryXDPFeatures needs no privileges, and does not disturb the link.
func queryXDPFeatures(index int) (xdpFeatures, error) {
	family, err := netlink.GenlFamilyGet("netdev")
	if err != nil {
		return 0, errNoFeatures
	}
	request := nl.NewNetlinkRequest(int(family.ID), 0)
	// Package nl's own header would fill the reserved bytes with whatever follows it.
	request.AddRawData([]byte{netdevGet, netdevVersion, 0, 0})
	request.AddRawData(nl.NewRtAttr(netdevIndex, nl.Uint32Attr(uint32(index))).Serialize())
	replies, err := request.Execute(unix.NETLINK_GENERIC, 0)
	if err != nil {
		return 0, fmt.Errorf("asking for the driver's XDP features: %w", err)
	}
	for _, reply := range replies {
		attributes, _ := nl.ParseRouteAttr(reply[min(nl.SizeofGenlmsg, len(reply)):])
		for _, a := range attributes {
			if a.Attr.Type == netdevXDPFeatures && len(a.Value) == binary.Size(xdpBasic) {
				return xdpFeatures(binary.NativeEndian.Uint64(a.Value)), nil
			}
		}
	}
	return 0, errNoFeatures
}
