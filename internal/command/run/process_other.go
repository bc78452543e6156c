//go:build !unix

package run

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

func processAttributes() *syscall.SysProcAttr { return nil }

func (r *rank) wait(func(syscall.Signal)) {
	if _ = r.cmd.Wait(); r.cmd.ProcessState != nil {
		status, _ := r.cmd.ProcessState.Sys().(syscall.WaitStatus)
		r.status = &status
	}
}

// terminal has no job control to see to.
type terminal struct{ retry <-chan time.Time }

func (*job) onStop(stop)           {}
func (*job) lendTerminal()         {}
func (*job) reclaimTerminal(*rank) {}

// signalGroup can only kill, and only the rank itself.
func signalGroup(leader *os.Process, _ syscall.Signal) {
	_ = leader.Kill() // It may have just ended.
}

func groupExists(*os.Process) bool { return false }

func catchSignals(signals chan<- os.Signal) { signal.Notify(signals, os.Interrupt) }

// passOn has nothing to do: the console interrupts the ranks itself.
func passOn(os.Signal, func(syscall.Signal)) {}
