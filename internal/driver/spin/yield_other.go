//go:build !linux

package spin

// YieldThread does nothing: only on Linux does a caller spin.
func YieldThread() {}
