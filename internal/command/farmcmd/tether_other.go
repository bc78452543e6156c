//go:build !linux

package farmcmd

import "os/exec"

// startTethered has no way here to end a command with a worker that is killed.
func startTethered(cmd *exec.Cmd) (release func(), err error) { return func() {}, cmd.Start() }
