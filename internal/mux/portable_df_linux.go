//go:build android || srcp_portable

package mux

import "golang.org/x/sys/unix"

// forbidFragments sets the don't-fragment bit, and reports for which IP versions it could.
func forbidFragments(fd uintptr) (ipv4, ipv6 bool) {
	return unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_PROBE) == nil,
		unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_PROBE) == nil
}
