//go:build unix

package run

import (
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/command/cli"
)

// This file is job control. Each rank is a process group in the background, so the kernel stops one that
// reads the terminal or changes its settings. srcprun then does for rank 0 what a shell's fg does.

// foregroundPoll is how often to look whether the job has the terminal. A shell's fg sends no signal to a job that is running.
const foregroundPoll = 100 * time.Millisecond

// terminal is the controlling one.
type terminal struct {
	// fd is valid once opened is set.
	fd     int
	opened bool
	// retry is nil unless the ranks are stopped until the job is in the foreground.
	retry <-chan time.Time
}

func (t *terminal) foreground() (group int) {
	if !t.opened {
		return 0
	}
	group, _ = unix.IoctlGetInt(t.fd, unix.TIOCGPGRP) // One that has hung up has none.
	return group
}

func (t *terminal) setForeground(group int) {
	_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) // The group may have just ended.
}

func (j *job) onStop(s stop) {
	switch wantsTerminal := s.signal == syscall.SIGTTIN || s.signal == syscall.SIGTTOU; {
	case wantsTerminal && s.rank.number > 0:
		reason := "rank %d tried to use the terminal, which only rank 0 can: run ssh, sudo and the like so that they need not ask for anything"
		j.fail(failure{cli.ExitFailure, fmt.Sprintf(reason, s.rank.number)}, 0)
	case wantsTerminal:
		j.lendTerminal()
	case s.signal == syscall.SIGTSTP && j.terminal.foreground() == s.rank.cmd.Process.Pid:
		j.passBack(s.signal)
	}
}

// lendTerminal gives it to rank 0, as soon as it is ours to give.
func (j *job) lendTerminal() {
	t, first := &j.terminal, j.ranks[0]
	if !t.opened {
		var err error
		t.fd, err = unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
		t.opened = err == nil
		// We shall be in the background ourselves. No rank is yet to start, and so to inherit this.
		signal.Ignore(syscall.SIGTTOU)
	}
	switch foreground := t.foreground(); {
	case foreground == syscall.Getpgrp() && !first.ended:
		t.setForeground(first.cmd.Process.Pid)
		fallthrough
	case foreground == 0, foreground == first.cmd.Process.Pid, first.ended:
		t.retry = nil
		j.signalAll(syscall.SIGCONT)
	default:
		if t.retry == nil {
			go j.output.say("rank 0 is waiting for the terminal: bring the job to the foreground with fg, or run it with </dev/null")
		}
		// The others would take its silence for its death. srcprun runs on, so that SIGTERM can end the job.
		if t.retry = time.After(foregroundPoll); !j.interrupted && j.failure == nil {
			j.signalAll(syscall.SIGSTOP)
		}
	}
}

// reclaimTerminal follows the end of a rank.
func (j *job) reclaimTerminal(r *rank) {
	if j.terminal.foreground() != r.cmd.Process.Pid {
		return
	}
	j.terminal.setForeground(syscall.Getpgrp())
	if s := r.status; s != nil && s.Signaled() && (s.Signal() == syscall.SIGINT || s.Signal() == syscall.SIGQUIT) && !j.interrupted {
		j.passBack(s.Signal())
	}
}

// passBack takes the terminal again, and has a key's signal reach all that it would have without the loan: srcprun,
// and any script or pipeline that it is part of.
func (j *job) passBack(s syscall.Signal) {
	j.terminal.setForeground(syscall.Getpgrp())
	_ = syscall.Kill(-syscall.Getpgrp(), s) // A process may always signal its own group.
}
