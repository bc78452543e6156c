//go:build !unix

package cat

import (
	"os/exec"
	"syscall"
)

func shellCommand(text string) *exec.Cmd { return exec.Command("cmd", "/C", text) }

// signalCommand can only kill, and only the shell itself.
func signalCommand(cmd *exec.Cmd, _ syscall.Signal) {
	_ = cmd.Process.Kill() // It may have ended.
}
