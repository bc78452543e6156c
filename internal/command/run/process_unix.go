//go:build unix

package run

import (
	"os"
	"os/signal"
	"syscall"
)

// processAttributes gives a rank a group of its own, so that its children can be
// signalled, and a signal from the terminal reaches it only through srcprun.
func processAttributes(readsTerminal bool) *syscall.SysProcAttr {
	// A group in the background is stopped if it reads its session's terminal.
	// One in another session may read it.
	attributes := &syscall.SysProcAttr{Setsid: readsTerminal, Setpgid: !readsTerminal}
	dieWithParent(attributes)
	return attributes
}

func signalGroup(leader *os.Process, s syscall.Signal) {
	_ = syscall.Kill(-leader.Pid, s) // It may have just ended.
}

func groupExists(leader *os.Process) bool { return syscall.Kill(-leader.Pid, 0) == nil }

func catchSignals(signals chan<- os.Signal) {
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGCONT)
	// Asking for it would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	// This turns it into a write error. The ranks would inherit ignoring it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
}

func passOn(s os.Signal, toRanks func(syscall.Signal)) {
	if s == syscall.SIGTSTP {
		// A rank in a session of its own is deaf to SIGTSTP.
		toRanks(syscall.SIGSTOP)
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // A process may always signal itself.
	} else if s, ok := s.(syscall.Signal); ok {
		toRanks(s)
	}
}
