//go:build !linux && !darwin && !freebsd && !windows

package mux

// forbidFragments knows no way to set the don't-fragment bit on this system.
func forbidFragments(uintptr) (ipv4, ipv6 bool) { return false, false }
