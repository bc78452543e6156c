//go:build darwin || freebsd

package mux

import "golang.org/x/sys/unix"

// forbidFragments sets the don't-fragment bit, and reports for which IP versions it could.
func forbidFragments(fd uintptr) (ipv4, ipv6 bool) {
	return unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_DONTFRAG, 1) == nil,
		unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_DONTFRAG, 1) == nil
}
