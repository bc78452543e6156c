//go:build linux

package main

import (
	"fmt"
	"math"
	"text/tabwriter"
)

// floorMargin is how far above a floor counts as having reached it.
const floorMargin = 1.2

// target is a bound on a cell's median, or on the median of its ratios to another.
type target struct {
	of, over        cell
	atLeast, atMost float64
	// floor, if set, is a contender that nothing on the same medium can beat.
	floor string
}

// report prints the table, and then each target whose cells were measured.
func (r *run) report(targets ...target) {
	r.table.print(r.out)
	w := tabwriter.NewWriter(r.out, 0, 0, 2, ' ', 0)
	for _, t := range targets {
		if v := r.table.judge(t); !math.IsNaN(v.Value) {
			r.verdicts = append(r.verdicts, v)
			fmt.Fprintf(w, "%s, %s\t%s\t%s\t%s\t%s\n", v.Work, v.Figure, v.Of, short(v.Value), v.Bound, map[bool]string{true: "met", false: "MISSED"}[v.Met])
		}
	}
	_ = w.Flush()
}

func (t *table) judge(goal target) verdict {
	v := verdict{Work: goal.of.work, Figure: goal.of.figure, Of: goal.of.contender, Value: t.median(goal.of)}
	if goal.over != (cell{}) {
		v.Value = t.medianRatio(goal.of, goal.over)
		if v.Of += " / " + goal.over.contender; goal.over.figure != goal.of.figure {
			v.Of += ", " + goal.over.figure
		} else if goal.over.work != goal.of.work {
			v.Of += " at " + goal.over.work
		}
	}
	if goal.atMost == 0 {
		v.Bound, v.Met = "≥ "+short(goal.atLeast), v.Value >= goal.atLeast
		return v
	}
	v.Bound, v.Met = "≤ "+short(goal.atMost), v.Value <= goal.atMost
	floor := cell{goal.of.work, goal.floor, goal.of.figure}
	if least := t.medianRatio(floor, goal.over); least > goal.atMost {
		v.Bound += fmt.Sprintf(", or %s at %v× the floor", short(floorMargin*least), floorMargin)
		v.Met = v.Met || t.medianRatio(goal.of, floor) <= floorMargin
	}
	return v
}

// unlessBelow lets floorMargin times the floor stand in for a bound that is below the floor.
func (t target) unlessBelow(floor string) target {
	t.floor = floor
	return t
}

// versus compares two contenders at the same work.
func versus(work, figure, contender, peer string) target {
	return target{of: cell{work, contender, figure}, over: cell{work, peer, figure}}
}

func (t target) min(bound float64) target {
	t.atLeast = bound
	return t
}

func (t target) max(bound float64) target {
	t.atMost = bound
	return t
}
