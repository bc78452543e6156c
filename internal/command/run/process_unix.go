//go:build unix

package run

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/srcp/srcp/internal/command/cli"
)

// processAttributes gives a rank a group of its own, so that its children can be
// signalled, and a signal from the terminal reaches it only through srcprun.
func processAttributes() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(attributes)
	return attributes
}

// wait returns when the rank has ended, and calls stopped whenever a signal stops it.
func (r *rank) wait(stopped func(syscall.Signal)) {
	for {
		var status syscall.WaitStatus
		switch _, err := syscall.Wait4(r.cmd.Process.Pid, &status, syscall.WUNTRACED, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return
		case status.Stopped():
			stopped(status.StopSignal())
		default:
			r.status = &status
			return
		}
	}
}

func signalGroup(leader *os.Process, s syscall.Signal) {
	_ = syscall.Kill(-leader.Pid, s) // It may have just ended.
	if asksToEnd(s) {
		// A process that is stopped would not act on it.
		_ = syscall.Kill(-leader.Pid, syscall.SIGCONT)
	}
}

func groupExists(leader *os.Process) bool { return syscall.Kill(-leader.Pid, 0) == nil }

func catchSignals(signals chan<- os.Signal) {
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGCONT)
	// Asking for it would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	cli.CatchBrokenPipes()
}

func passOn(s os.Signal, toRanks func(syscall.Signal)) {
	if s == syscall.SIGTSTP {
		// A rank that ignored SIGTSTP would give the others up for dead.
		toRanks(syscall.SIGSTOP)
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // A process may always signal itself.
	} else if s, ok := s.(syscall.Signal); ok {
		toRanks(s)
	}
}
