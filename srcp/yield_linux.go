package srcp

import "golang.org/x/sys/unix"

// yieldThread lets the kernel run another thread on this core.
func yieldThread() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
