//go:build unix

package farm

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// lock lasts until the file is closed. A file system that has no locks is no obstacle.
func lock(file *os.File) error {
	if errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return errors.New("another coordinator is using it")
	}
	return nil
}
