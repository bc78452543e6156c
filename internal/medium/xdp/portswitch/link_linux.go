package portswitch

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/medium/xdp/frame"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// Sizes of a UMEM frame, and what the kernel keeps of each.
const smallFrame, largeFrame, frameHeadroom = 2048, 4096, 256

// Suitable returns nil if the fast path is known to work on links of this kind.
// On an unknown kind, a frame that skips the stack might skip a tag or a tunnel.
func Suitable(link netinfo.Link) error {
	switch {
	case !link.Ethernet:
		return fmt.Errorf("%s is not an Ethernet interface", link.Name)
	case link.Master != "" && link.MasterKind != "bridge":
		return fmt.Errorf("%s is a port of %s, which is of the kind %s: %w", link.Name, link.Master, link.MasterKind, errKind)
	case link.Kind == "macvlan" && link.Parent == 0:
		return fmt.Errorf("%s is a macvlan whose parent, where XDP must run, is in another namespace: its peers are reached by UDP", link.Name)
	case !slices.Contains([]string{"device", "veth", "bridge", "macvlan"}, link.Kind):
		return fmt.Errorf("%s is of the kind %s: %w", link.Name, link.Kind, errKind)
	}
	return nil
}

var errKind = errors.New("the fast path does not support that, so its peers are reached by UDP")

// Carrier returns the link to attach to for link's frames, if both are Suitable.
// That is link itself, unless it is a macvlan: recent kernels run no program there.
func Carrier(namespace *netinfo.Namespace, link netinfo.Link) (netinfo.Link, error) {
	if err := Suitable(link); err != nil || link.Kind != "macvlan" {
		return link, err
	}
	parent, err := namespace.LinkByIndex(link.Parent)
	if err != nil {
		return link, err
	}
	return Carrier(namespace, parent)
}

// Related reports whether attaching for one link may keep a program off the other.
func Related(namespace *netinfo.Namespace, a, b netinfo.Link) bool {
	top := func(link netinfo.Link) string {
		carrier, _ := Carrier(namespace, link)
		return cmp.Or(carrier.Master, carrier.Name)
	}
	return top(a) == top(b)
}

// Modes returns the modes to try on link, in order.
func (a Attach) Modes(link netinfo.Link) []bpf.Mode {
	switch {
	case a == AttachDriver:
		return []bpf.Mode{bpf.Driver}
	// Driver mode gains nothing on veth, and takes the peer's offloads away. The
	// other virtual kinds lack it.
	case a == AttachGeneric, link.Kind != "device":
		return []bpf.Mode{bpf.Generic}
	}
	return []bpf.Mode{bpf.Driver, bpf.Generic}
}

// MaxFrame returns the longest frame that a Switch opened on link would carry.
func MaxFrame(link netinfo.Link) int {
	if link.MTU+frame.EthernetLen > smallFrame-frameHeadroom {
		return largeFrame - frameHeadroom
	}
	return smallFrame - frameHeadroom
}

// Obstacle says why packets from local to remote, on route r, must go through
// the kernel whatever is attached. It returns "" if they need not.
func Obstacle(namespace *netinfo.Namespace, r netinfo.Route, local, remote netip.Addr) string {
	switch {
	case r.Local:
		return "the peer is on this host"
	case !r.Link.Up:
		return r.Link.Name + " is down"
	}
	if MayNeedIPsec(namespace, local, remote) {
		return "an IPsec policy applies, which AF_XDP would bypass"
	}
	return ""
}

// MayNeedIPsec reports whether a policy covers the two addresses, or the look-up failed.
// Whoever lacks the privilege to ask cannot attach either, and srcpd asks for its clients.
func MayNeedIPsec(namespace *netinfo.Namespace, local, remote netip.Addr) bool {
	protected, err := namespace.IPsec(local, remote)
	return protected || err != nil && !errors.Is(err, os.ErrPermission)
}

// Flow describes the frames from local to remote, on route r, but for their source port.
func Flow(namespace *netinfo.Namespace, r netinfo.Route, local, remote netip.Addr) (frame.Flow, error) {
	mac, known, _ := namespace.Neighbour(r.Link.Index, r.NextHop)
	if !known {
		return frame.Flow{}, fmt.Errorf("the kernel has no Ethernet address for %v yet", r.NextHop)
	}
	return frame.Flow{SrcMAC: r.Link.MAC, DstMAC: mac, Src: local, Dst: remote}, nil
}
