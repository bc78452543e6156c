package mux

import "golang.org/x/sys/windows"

// dontFragment is both IP_DONTFRAGMENT and IPV6_DONTFRAG, which package windows lacks.
const dontFragment = 14

// forbidFragments sets the don't-fragment bit, and reports for which IP versions it could.
func forbidFragments(fd uintptr) (ipv4, ipv6 bool) {
	return windows.SetsockoptInt(windows.Handle(fd), windows.IPPROTO_IP, dontFragment, 1) == nil,
		windows.SetsockoptInt(windows.Handle(fd), windows.IPPROTO_IPV6, dontFragment, 1) == nil
}
