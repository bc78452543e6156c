//go:build !unix

package farmcmd

import (
	"os"
	"os/exec"
)

// Without process groups, only the command itself is killed, and a pause waits for its end.

func leadGroup(*exec.Cmd) {}

func killGroup(leader *os.Process) error { return leader.Kill() }

func pauseGroup(*os.Process, bool) {}
