//go:build unix

package farm

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// syncFolder makes a new file's name outlive a crash of the machine. A folder that cannot be read,
// or a file system that cannot sync one, is no obstacle.
func syncFolder(file string) error {
	file, err := filepath.EvalSymlinks(file)
	if err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(file))
	if err == nil {
		err = errors.Join(folder.Sync(), folder.Close())
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
