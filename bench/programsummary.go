//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"text/tabwriter"
)

// summarizePrograms prints a line for each row that was measured. It must follow
// report, whose verdicts it marks.
func (r *run) summarizePrograms(names []string) {
	fmt.Fprintln(r.out, "\nCalls are a multiple of TCP's, p99 and CPU for each call are in µs, and * marks a miss.")
	w := tabwriter.NewWriter(r.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "program\ttcp calls/s\tauto\tudp\tp99 tcp\tauto\tudp\tCPU tcp\tauto\tudp")
	for _, name := range names {
		if len(r.table.figures[name]) == 0 {
			continue
		}
		theirs := cell{name, overTCP, callsFigure}
		fmt.Fprint(w, name, "\t", r.marked(theirs, r.table.median(theirs)))
		for _, contender := range []string{overAuto, overUDP} {
			ours := cell{name, contender, callsFigure}
			fmt.Fprint(w, "\t", r.marked(ours, r.table.medianRatio(ours, theirs)))
		}
		for _, figure := range []string{tailFigure, cpuFigure} {
			for _, contender := range []string{overTCP, overAuto, overUDP} {
				c := cell{name, contender, figure}
				fmt.Fprint(w, "\t", r.marked(c, r.table.median(c)))
			}
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush()
}

// marked gives value, with a star if c missed its target beside TCP.
func (r *run) marked(c cell, value float64) string {
	if math.IsNaN(value) {
		return "-"
	}
	if slices.ContainsFunc(r.verdicts, func(v verdict) bool {
		return !v.Met && v.Work == c.work && v.Figure == c.figure && v.Of == c.contender+" / "+overTCP
	}) {
		return short(value) + "*"
	}
	return short(value)
}
