//go:build linux

package netinfo

import (
	"errors"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

var (
	errNoAddress     = errors.New("an IP address is required")
	errMixedFamilies = errors.New("the addresses must be both IPv4 or both IPv6")
)

// bare returns an address as the kernel holds it: unmapped and without a zone.
func bare(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// barePair returns the bare ends of a flow. A wildcard source becomes the zero Addr.
func barePair(src, dst netip.Addr) (bareSrc, bareDst netip.Addr, err error) {
	src, dst = bare(src), bare(dst)
	switch {
	case !dst.IsValid():
		err = errNoAddress
	case src.IsUnspecified():
		src = netip.Addr{}
	case src.IsValid() && src.Is4() != dst.Is4():
		err = errMixedFamilies
	}
	return src, dst, err
}

func family(addr netip.Addr) uint8 {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// fromIP returns the zero Addr for a nil IP.
func fromIP(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}
