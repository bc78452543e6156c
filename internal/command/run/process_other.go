//go:build !unix

package run

import (
	"os"
	"os/signal"
	"syscall"
)

func processAttributes(bool) *syscall.SysProcAttr { return nil }

// signalGroup can only kill, and only the rank itself.
func signalGroup(leader *os.Process, _ syscall.Signal) {
	_ = leader.Kill() // It may have just ended.
}

func groupExists(*os.Process) bool { return false }

func catchSignals(signals chan<- os.Signal) { signal.Notify(signals, os.Interrupt) }

// passOn has nothing to do: the console interrupts the ranks itself.
func passOn(os.Signal, func(syscall.Signal)) {}
