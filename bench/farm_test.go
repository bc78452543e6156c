//go:build linux

package main

import "testing"

func TestFarmSuitesGiveFigures(t *testing.T) {
	r, out := briefRun(t, "(slowed.*|even costs|1000 items)/(chss|gss)|30 to 45 °C, τ 100")
	compareSchedules(r, 2, 1)
	runFarms(r, 1000)
	for _, c := range []cell{
		{"even costs", "gss", boundFigure}, {"30 to 45 °C, τ 100 s", "tatsa", hoursFigure},
		{slowedWork, "chss", boundFigure}, {slowedWork, "gss", boundFigure}, {"1000 items", "chss", memoryFigure},
	} {
		if !(r.table.median(c) >= 1) {
			t.Errorf("%v is missing from, or impossible in:\n%s", c, out)
		}
	}
}
