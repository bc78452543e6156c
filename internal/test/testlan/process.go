//go:build linux

package testlan

import (
	"bytes"
	"os/exec"
	"syscall"
)

// Run runs a command inside the host to its end and returns its standard
// output. It fails the test, quoting all output, unless the command succeeds.
func (h *Host) Run(name string, args ...string) string {
	h.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	killWithParent(cmd)
	var err error
	h.Do(func() { err = cmd.Run() })
	if err != nil {
		h.t.Fatalf("testlan: %v: %v\n%s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String()
}

// Start starts cmd inside the host. The caller may Wait for it, but need not:
// the process is killed and reaped at cleanup, and killed if this one dies.
// The kernel cancels the latter if the process changes its own credentials.
func (h *Host) Start(cmd *exec.Cmd) {
	h.t.Helper()
	killWithParent(cmd)

	// The parent whose death the kernel signals is the thread that forked, so
	// that thread is kept until cleanup.
	started, reaped, left := make(chan error, 1), make(chan struct{}), make(chan error, 1)
	go func() {
		left <- visit(h.enter, func() {
			err := cmd.Start()
			started <- err
			if err == nil {
				<-reaped
			}
		})
		close(started)
	}()
	err, entered := <-started
	if !entered {
		err = <-left
	}
	h.check("start "+cmd.String(), err)

	h.t.Cleanup(func() {
		// Both fail harmlessly if the caller has waited. Unlike cmd.Wait, they
		// are also safe while it is waiting.
		_ = cmd.Process.Kill()
		_, _ = cmd.Process.Wait()
		close(reaped)
		h.check("stop "+cmd.String(), <-left)
	})
}

func killWithParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
