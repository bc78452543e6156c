package farmcmd

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/srcp/srcp/srcp/farm"
)

const (
	// lingerNotice is how long a command's children may keep its output open before the user is told.
	lingerNotice = 5 * time.Second
	// killGrace is how long a command gets to clean up between SIGTERM and SIGKILL.
	killGrace = time.Second
)

// command is what a worker runs for each item or chunk.
type command struct {
	// path is where the program of that name was found.
	name, path string
	template
	stderr io.Writer
	groups groups
	// warning is about children that are left behind.
	warning sync.Once
}

func newCommand(words []string, eachItem bool) (*command, error) {
	path, err := exec.LookPath(words[0])
	if err != nil {
		return nil, fmt.Errorf("%w: %w; no shell is involved, so name a program, or use sh -c", farm.ErrUnfit, err)
	}
	return &command{name: words[0], path: path, template: newTemplate(words, eachItem), stderr: os.Stderr}, nil
}

// run returns once the command has ended, and all that share its output have closed that.
func (c *command) run(ctx context.Context, chunk farm.Chunk, out io.Writer) error {
	args, err := c.fill(chunk)
	if err := cmp.Or(err, checkArguments(args)); err != nil {
		return err
	}
	cmd := &exec.Cmd{Path: c.path, Args: append([]string{c.name}, args...)}
	child, err := c.groups.start(cmd, !c.eachItem && len(chunk.Inputs) > 0)
	if err != nil {
		return c.explainStart(err)
	}
	defer child.release()

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if child.stdin != nil {
		go writeInputs(child.stdin, chunk)
	}
	stderr := stderrTail{to: c.stderr}
	var stdoutOpen, outputOpen sync.WaitGroup
	stdoutOpen.Go(func() {
		if err := pump(out, child.stdout); err != nil {
			stop(err)
		}
	})
	outputOpen.Go(func() { _ = pump(&stderr, child.stderr) }) // It never refuses.
	ended := make(chan error, 1)
	go func() {
		err := cmd.Wait()
		notice := time.AfterFunc(lingerNotice, c.warnOfChildren)
		stdoutOpen.Wait()
		outputOpen.Wait()
		notice.Stop()
		ended <- err
	}()

	select {
	case err = <-ended:
	case <-ctx.Done():
		terminateGroup(cmd.Process)
		select {
		case err = <-ended:
		case <-time.After(killGrace):
			// A child that has left the group may still hold the pipe.
			_ = child.stdout.Close()
			stdoutOpen.Wait()
		}
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && stderr.lastLine() != "":
		return fmt.Errorf("%w: %s", err, stderr.lastLine())
	}
	return err
}

func (c *command) warnOfChildren() {
	c.warning.Do(func() {
		say("%s has ended, but its children keep its output open: waiting for them; redirect their output if it is no part of the result", c.name)
	})
}

// explainStart tells the item's fault from the worker's.
func (c *command) explainStart(err error) error {
	switch {
	case errors.Is(err, syscall.E2BIG) && c.eachItem:
		return errors.New("the item is too long for an argument: use a command without {}, which reads items on standard input")
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		err = fmt.Errorf("%w; lower --jobs, or raise ulimit -n", err)
	case errors.Is(err, syscall.ENOEXEC):
		err = fmt.Errorf("%w; a script needs a first line such as #!/bin/sh", err)
	case errors.Is(err, syscall.EAGAIN):
		err = fmt.Errorf("%w; lower --jobs, or raise ulimit -u", err)
	}
	return fmt.Errorf("%w: %w", farm.ErrUnfit, err)
}

func checkArguments(args []string) error {
	for _, arg := range args {
		if strings.ContainsRune(arg, 0) {
			return errors.New("the item holds a NUL byte, which no argument can: if those end the items, give -0")
		}
	}
	return nil
}

// writeInputs ignores errors, since a command need not read its input.
func writeInputs(stdin io.WriteCloser, chunk farm.Chunk) {
	defer stdin.Close()
	terminator := byte('\n')
	if chunk.Multiline {
		terminator = 0
	}
	w := bufio.NewWriter(stdin)
	for _, input := range chunk.Inputs {
		_, _ = w.Write(input)
		_ = w.WriteByte(terminator)
	}
	_ = w.Flush()
}
