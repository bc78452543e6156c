//go:build !linux && !darwin && !freebsd && !windows

package path

// forbidFragments knows no way to set the don't-fragment bit on this system.
func forbidFragments(uintptr) (ipv4, ipv6 bool) { return false, false }
