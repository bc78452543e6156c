package testkit

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const (
	// mainVariable makes a test binary run its package's main.
	mainVariable = "SRCP_TEST_MAIN"
	// commandLimit ends a Command that hangs, and with it any wait for its output.
	commandLimit = 2 * time.Minute
)

// RunMainOrTests is the TestMain of a main package whose tests call StartMain.
func RunMainOrTests(m *testing.M, main func()) {
	if os.Getenv(mainVariable) != "" {
		main()
	} else {
		m.Run()
	}
}

// Command is a process that runs the main function of the package under test.
type Command struct {
	*exec.Cmd
	Input  io.WriteCloser
	t      testing.TB
	output *bufio.Scanner
}

// StartMain starts a Command, which is killed when the test ends.
func StartMain(t testing.TB, args ...string) *Command {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), commandLimit)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	input, output := Value(cmd.StdinPipe()), Value(cmd.StdoutPipe())
	cmd.Env, cmd.Stderr = append(os.Environ(), mainVariable+"=1"), cmd.Stdout
	Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return &Command{cmd, input, t, bufio.NewScanner(output)}
}

// Expect reads the next line of standard output or error, which must begin with prefix, and returns the rest.
func (c *Command) Expect(prefix string) string {
	c.t.Helper()
	c.output.Scan()
	rest, ok := strings.CutPrefix(c.output.Text(), prefix)
	if !ok {
		c.t.Fatalf("got %q, want %q", c.output.Text(), prefix)
	}
	return rest
}
