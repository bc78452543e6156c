//go:build !linux

package inspect

import (
	"errors"
	"io"
)

var errNotLinux = errors.New("programs can be inspected only on Linux: elsewhere, use package srcp/metrics")

// Serve needs Linux.
func Serve(func(io.Writer) error) (stop func(), err error) { return nil, errNotLinux }

// Find needs Linux.
func Find(int) (Process, error) { return Process{}, errNotLinux }

// List needs Linux.
func List() ([]Process, error) { return nil, errNotLinux }

// Ask needs Linux.
func Ask(Process) ([]byte, error) { return nil, errNotLinux }
