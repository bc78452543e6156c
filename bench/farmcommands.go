//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"time"
)

const srcpfarm, gnuParallel = "srcpfarm", "GNU parallel"

var parallelProgram = program{"parallel", "parallel"}

// compareRunners times trivial commands, one for each line, on every core and with the output in order.
func compareRunners(r *run, count int) target {
	name := fmt.Sprint(count, " commands")
	runners := slices.DeleteFunc([]string{srcpfarm, gnuParallel}, func(contender string) bool { return !r.wanted(name, contender) })
	// The path keeps GNU parallel's shell from using its own echo.
	const echo = "/bin/echo"
	calls := map[string][]string{gnuParallel: {parallelProgram.name, "--plain", "--will-cite", "--keep-order", echo, "{}"}}
	if slices.Contains(runners, srcpfarm) {
		calls[srcpfarm] = []string{r.buildCommand(srcpfarm), "run", "--", echo, "{}"}
	}
	var lines []byte
	for item := range count {
		lines = appendItem(lines, item)
	}
	for range r.repeats {
		for _, contender := range runners {
			cmd := exec.Command(calls[contender][0], calls[contender][1:]...)
			cmd.Stdin = bytes.NewReader(lines)
			began := time.Now()
			if output, err := cmd.Output(); err != nil || !bytes.Equal(output, lines) {
				r.Fatalf("%s gave %d of %d bytes, or the wrong ones: %v", contender, len(output), len(lines), err)
			}
			cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			r.table.add(name, contender, figures{secondsFigure: time.Since(began).Seconds(), bothCPUFigure: cpu.Seconds()})
		}
		slices.Reverse(runners)
	}
	return versus(name, secondsFigure, srcpfarm, gnuParallel).max(1)
}
