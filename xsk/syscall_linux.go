package xsk

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Sizes of ring entries.
const (
	addressSize    = int(unsafe.Sizeof(uint64(0)))
	descriptorSize = int(unsafe.Sizeof(unix.XDPDesc{}))
)

// kick asks the kernel to send what is in the TX ring. It does not wait, so it
// can skip the Go scheduler's bookkeeping.
func kick(fd int) unix.Errno {
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), 0, 0, unix.MSG_DONTWAIT, 0, 0)
	return errno
}

// wakeDriver makes a zero-copy driver look at the fill ring, by polling without
// waiting. If that fails the ring's flag stays set, and the next call tries again.
func wakeDriver(fd int) {
	poll := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	var noWait unix.Timespec
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
}

// runDriver polls busily once, and also does what wakeDriver does.
func runDriver(fd int) unix.Errno {
	_, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), 0, 0, unix.MSG_DONTWAIT, 0, 0)
	return errno
}

func setUMEM(fd int, umem []byte, frameSize int) error {
	reg := unix.XDPUmemReg{
		Addr: uint64(uintptr(unsafe.Pointer(unsafe.SliceData(umem)))),
		Len:  uint64(len(umem)),
		Size: uint32(frameSize),
	}
	_, _, errno := unix.Syscall6(unix.SYS_SETSOCKOPT, uintptr(fd), unix.SOL_XDP, unix.XDP_UMEM_REG,
		uintptr(unsafe.Pointer(&reg)), unsafe.Sizeof(reg), 0)
	if errno != 0 {
		return errno
	}
	return nil
}

func getOption[T uint32 | unix.XDPMmapOffsets | unix.XDPStatistics](fd, option int, value *T) error {
	size := uint32(unsafe.Sizeof(*value))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_XDP, uintptr(option),
		uintptr(unsafe.Pointer(value)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return errno
	}
	if uintptr(size) != unsafe.Sizeof(*value) {
		return unix.EOPNOTSUPP // a kernel before 5.9, whose structures are shorter
	}
	return nil
}
