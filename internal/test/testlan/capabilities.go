//go:build linux

package testlan

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// WithOnly runs f on a thread whose only effective capabilities are those in the
// mask, such as 1<<unix.CAP_NET_RAW.
func WithOnly(t TB, capabilities uint64, f func()) {
	t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var full [2]unix.CapUserData
	if err := unix.Capget(&header, &full[0]); err != nil {
		t.Fatalf("reading capabilities: %v", err)
	}
	set := func(data [2]unix.CapUserData) {
		if err := unix.Capset(&header, &data[0]); err != nil {
			t.Fatalf("setting capabilities: %v", err)
		}
	}
	reduced := full
	reduced[0].Effective, reduced[1].Effective = uint32(capabilities), uint32(capabilities>>32)
	set(reduced)
	defer set(full)
	f()
}
