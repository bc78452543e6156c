//go:build linux

package main

import "testing"

func TestFarmSuitesGiveFigures(t *testing.T) {
	r, out := briefRun(t, "(slowed.*|even costs|1000 items)/(chss|gss)|30 to 45 °C, τ 100|20 commands")
	compareSchedules(r, 2, 1)
	runFarms(r, 20, 1000)
	if v := r.table.judge(versus("20 commands", secondsFigure, srcpfarm, gnuParallel)); !(v.Value > 0) {
		t.Errorf("the runners are missing from:\n%s", out)
	}
	for _, c := range []cell{
		{"even costs", "gss", boundFigure}, {"30 to 45 °C, τ 100 s", "tatsa", hoursFigure},
		{slowedWork, "chss", boundFigure}, {slowedWork, "gss", boundFigure}, {"1000 items", "chss", memoryFigure},
	} {
		if !(r.table.median(c) >= 1) {
			t.Errorf("%v is missing from, or impossible in:\n%s", c, out)
		}
	}
}
