//go:build unix

package farmcmd

import (
	"math"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// leadGroup gives the command a session with no terminal, so that opening /dev/tty fails at once.
// In a background group of ours, it would be stopped in silence.
func leadGroup(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

func killGroup(leader *os.Process) error { return syscall.Kill(-leader.Pid, syscall.SIGKILL) }

func pauseGroup(leader *os.Process, paused bool) {
	signal := syscall.SIGCONT
	if paused {
		signal = syscall.SIGSTOP
	}
	_ = syscall.Kill(-leader.Pid, signal) // It may have just ended.
}

// terminateGroup also wakes a group that is stopped.
func terminateGroup(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGTERM) // It may have just ended.
	pauseGroup(leader, false)
}

// followSuspension stops the commands with this process at Ctrl-Z, which the terminal does not send them.
func followSuspension(g *groups) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT)
	go func() {
		for s := range signals {
			if g.suspend(s == syscall.SIGTSTP); s == syscall.SIGTSTP {
				_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // A process may always signal itself.
			}
		}
	}()
}

// openFileLimit is the soft limit, which Go has raised to the hard one.
func openFileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
