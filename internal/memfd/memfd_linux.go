package memfd

import (
	"os"

	"golang.org/x/sys/unix"
)

// Seals is a set of F_SEAL flags.
type Seals int

// Allocate returns the descriptor of a new file, which the caller must close. Every page is
// allocated now, so that a shortage of memory is an error here, and not a fault later.
func Allocate(name string, size int64) (fd int, err error) {
	if fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING); err != nil {
		return -1, os.NewSyscallError("memfd_create", err)
	}
	// A signal, such as the runtime's own, undoes the whole allocation.
	for err = unix.EINTR; err == unix.EINTR; {
		err = unix.Fallocate(fd, 0, 0, size)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, os.NewSyscallError("fallocate", err)
	}
	return fd, nil
}

// Seal adds seals to a file from Allocate.
func Seal(fd int, seals Seals) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, int(seals))
	return os.NewSyscallError("sealing a memfd", err)
}

// IsSealed reports whether fd is a memory file with all the seals. Ask it first of a
// descriptor from another process: other questions might block if it is some other file.
func IsSealed(fd int, seals Seals) bool {
	got, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	return err == nil && Seals(got)&seals == seals
}
