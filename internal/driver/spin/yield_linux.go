package spin

import "golang.org/x/sys/unix"

// YieldThread lets the kernel run another thread on this core.
func YieldThread() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
