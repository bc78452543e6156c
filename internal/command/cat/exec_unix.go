//go:build unix

package cat

import (
	"os/exec"
	"syscall"
)

// shellCommand has a session of its own, so that its children can be signalled, and a peer cannot reach our terminal.
func shellCommand(text string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", text)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func signalCommand(cmd *exec.Cmd, s syscall.Signal) {
	_ = syscall.Kill(-cmd.Process.Pid, s) // It may have ended.
}
