//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"

	"golang.org/x/sys/unix"
)

// memoryFolder keeps disks out of a measurement.
const memoryFolder = "/dev/shm"

func checkRoom(size int64) error {
	var folder unix.Statfs_t
	if err := unix.Statfs(memoryFolder, &folder); err != nil {
		return fmt.Errorf("%s: %w", memoryFolder, err)
	}
	if free := float64(folder.Bavail) * float64(folder.Bsize); free < float64(size) {
		return fmt.Errorf("%s has room for %.0f MB, and the files need %d MB; a --time below 1s makes them smaller", memoryFolder, free/1e6, size/1e6)
	}
	return nil
}

// memoryFile never has a name, so nothing is left however the benchmark ends.
func (r *run) memoryFile() *os.File {
	file, err := os.OpenFile(memoryFolder, os.O_RDWR|unix.O_TMPFILE, 0o600)
	r.check(err)
	r.Cleanup(func() { _ = file.Close() })
	return file
}

func fillRandomly(file *os.File, size int64) error {
	_, err := io.CopyN(file, rand.NewChaCha8([32]byte{}), size)
	return err
}

func compareFiles(original, duplicate io.ReaderAt) error {
	const block = 1 << 20
	want, got := make([]byte, block), make([]byte, block)
	for offset := int64(0); ; offset += block {
		wanted, wantErr := original.ReadAt(want, offset)
		n, err := duplicate.ReadAt(got, offset)
		for _, err := range []error{wantErr, err} {
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
		}
		if !bytes.Equal(want[:wanted], got[:n]) {
			return fmt.Errorf("the copy differs in the MiB from byte %d", offset)
		}
		if n < block {
			return nil
		}
	}
}
