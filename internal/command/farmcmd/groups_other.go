//go:build !unix

package farmcmd

import (
	"math"
	"os"
	"os/exec"
)

// Without process groups, only the command itself is killed, and a pause waits for its end.

func leadGroup(*exec.Cmd) {}

func killGroup(leader *os.Process) error { return leader.Kill() }

func pauseGroup(*os.Process, bool) {}

func terminateGroup(leader *os.Process) { _ = leader.Kill() }

func followSuspension(*groups) {}

func openFileLimit() int { return math.MaxInt32 }
