package cat

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/srcp/srcp/srcp"
)

const (
	// statusTime is how long the end of a command's output waits for its status, which may show that the output was cut.
	// It cannot wait for ever while the input is open, since the peer may send the rest only after that end.
	statusTime = time.Second
	// killTime is the time from SIGTERM to SIGKILL.
	killTime = 2 * time.Second
	// A shell gives the statuses from notExecutable to lastSignal for a program that it could not start, or that was killed.
	notExecutable, lastSignal = 126, 128 + 64
	// sshd exits with sshdStatus after an ordinary logout. It is known by its first bytes, sshGreeting (RFC 4253, 4.2).
	sshdStatus, sshGreeting = 255, "SSH-"
)

var errCommandFailed = errors.New("the command failed")

// commandEnd is a localEnd. Whichever of its directions ends last waits for the command's exit status, so the peer
// never gets both a receipt and the end of the stream from a command that fails.
type commandEnd struct {
	cmd           *exec.Cmd
	input, output *os.File
	exited        chan struct{}
	// hasOutput and isSSH are set by the first bytes of output.
	hasOutput, isSSH bool
	// ended counts the directions that have ended. Each has its own goroutine.
	ended atomic.Int32
	// finished is set once it has exited and its output has ended. Its group's id may then be reused, so reset sends no signal.
	finished atomic.Bool
}

// runCommand is --exec, for one stream.
func (c *command) runCommand(ctx context.Context, conn *srcp.Conn) error {
	if err := conn.Err(); err != nil {
		// It failed while it waited its turn.
		_ = conn.Close()
		return err
	}
	cmd := shellCommand(c.exec)
	host, port, _ := net.SplitHostPort(conn.RemoteAddr().String())
	cmd.Env = append(os.Environ(), "SRCP_PEER_HOST="+host, "SRCP_PEER_PORT="+port, "SRCP_PEER_IDENTITY="+srcp.Identity(conn.TLS()))
	local, err := startCommand(cmd)
	if err != nil {
		err = fmt.Errorf("cannot start the command: %w", err)
		_ = conn.Abort(err.Error())
		return err
	}
	return bridge(ctx, conn, local)
}

func startCommand(cmd *exec.Cmd) (*commandEnd, error) {
	// The pipes of os/exec would be closed when it exits, with its last output unread.
	stdin, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	output, stdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, input.Close())
	}
	defer stdout.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, input.Close(), output.Close())
	}
	e := &commandEnd{cmd: cmd, input: input, output: output, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState tells more.
		close(e.exited)
	}()
	return e, nil
}

func (e *commandEnd) Read(b []byte) (int, error) {
	n, err := e.output.Read(b)
	if !e.hasOutput {
		e.hasOutput, e.isSSH = n > 0, bytes.HasPrefix(b[:n], []byte(sshGreeting))
	}
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	select {
	case <-e.exited:
		if err := e.awaitStatus(); err != nil {
			return 0, err
		}
	case <-time.After(statusTime):
	}
	return 0, cmp.Or(e.endDirection(), io.EOF)
}

func (e *commandEnd) Write(b []byte) (int, error) {
	n, err := e.input.Write(b)
	if errors.Is(err, syscall.EPIPE) {
		err = errUnread
	}
	return n, err
}

// CloseWrite first lets the command empty the pipe, since bytes that lie there have not been delivered.
func (e *commandEnd) CloseWrite() error {
	err := errors.Join(awaitEmpty(e.input), e.input.Close())
	if errors.Is(err, errUnread) {
		return err
	}
	return cmp.Or(e.endDirection(), err)
}

func (e *commandEnd) endDirection() error {
	if e.ended.Add(1) < 2 {
		return nil
	}
	return e.awaitStatus()
}

// awaitStatus returns nil or errCommandFailed. The command's output must have ended.
func (e *commandEnd) awaitStatus() error {
	<-e.exited
	e.finished.Store(true)
	switch code := e.cmd.ProcessState.ExitCode(); {
	case code == 0, code == sshdStatus && e.isSSH:
		return nil
	case code < 0, code >= notExecutable && code <= lastSignal:
		return fmt.Errorf("%w: it could not run, or was killed (%v)", errCommandFailed, e.cmd.ProcessState)
	}
	return fmt.Errorf("%w (%v)", errCommandFailed, e.cmd.ProcessState)
}

// close lets the command finish with its input.
func (e *commandEnd) close(ctx context.Context) {
	_, _ = e.input.Close(), e.output.Close()
	select {
	case <-e.exited:
	case <-ctx.Done():
		e.reset()
	}
}

// reset closes the command's input only after the signal, so that it does not take a cut stream for a whole one.
func (e *commandEnd) reset() {
	defer e.input.Close()
	defer e.output.Close()
	if e.finished.Load() {
		return
	}
	signalCommand(e.cmd, syscall.SIGTERM)
	select {
	case <-e.exited:
	case <-time.After(killTime):
	}
	signalCommand(e.cmd, syscall.SIGKILL)
	<-e.exited
}
