//go:build !linux

package srcp

// yieldThread does nothing: only on Linux does a caller spin.
func yieldThread() {}
