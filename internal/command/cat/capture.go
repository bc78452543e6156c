package cat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/srcp/srcp/internal/command/security"
	"github.com/srcp/srcp/srcp/pcap"
)

// captureGrace is how long the capture file may keep an interrupted run waiting.
// It may be a pipe that nobody reads.
const captureGrace = 2 * time.Second

// communicateWithCapture is --pcap.
func (c *command) communicateWithCapture(ctx context.Context) error {
	if use := c.otherUse(c.pcapFile); use != "" {
		return fmt.Errorf("--pcap %s is also %s: name another file", c.pcapFile, use)
	}
	var file *os.File
	var capture *pcap.Writer
	err := awaitFile(ctx, func() (err error) {
		// Without a key, a capture holds all the data in the clear.
		if file, err = os.OpenFile(c.pcapFile, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
			return err
		}
		capture = pcap.NewWriter(file)
		return capture.Flush()
	})
	if err != nil {
		return fmt.Errorf("cannot write the capture %s: %s; give --pcap a file that can be written", c.pcapFile, captureCause(err))
	}

	c.config.Tap = capture.Tap
	failure := c.communicate(ctx)
	if err = awaitFile(ctx, func() error { return cmp.Or(capture.Close(), file.Close()) }); err == nil {
		return failure
	}
	outcome := "all else succeeded"
	if failure != nil {
		outcome = explain(failure)
	}
	return fmt.Errorf("%s, but the capture %s is incomplete: %s", outcome, c.pcapFile, captureCause(err))
}

// otherUse says what else the named file is to this run, if anything.
func (c *command) otherUse(name string) string {
	target, err := os.Stat(name)
	// The null device can serve twice.
	if err != nil || target.Mode()&fs.ModeCharDevice != 0 {
		return ""
	}
	isTarget := func(other fs.FileInfo, err error) bool { return err == nil && os.SameFile(target, other) }
	switch {
	case isTarget(os.Stdin.Stat()):
		return "standard input"
	case isTarget(os.Stdout.Stat()):
		return "standard output"
	case isTarget(os.Stderr.Stat()):
		return "standard error"
	}
	for _, s := range security.Settings(&c.config) {
		if s.IsFile && isTarget(os.Stat(s.InEffect())) {
			return "the " + strings.ReplaceAll(s.Flag, "-", " ")
		}
	}
	return ""
}

// awaitFile runs f, which may block for ever, until captureGrace after ctx ends.
func awaitFile(ctx context.Context, f func() error) error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	case <-time.After(captureGrace):
		return fmt.Errorf("%w while nothing was reading it", context.Cause(ctx))
	}
}

// captureCause leaves out the names of the file and of the package.
func captureCause(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return strings.TrimPrefix(err.Error(), "pcap: ")
}
