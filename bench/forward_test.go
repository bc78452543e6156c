//go:build linux

package main

import "testing"

func TestForwardSuiteGivesFigures(t *testing.T) {
	r, out := briefRun(t, "")
	forwardSuite(r)
	for _, name := range []string{"GET", "GET x16", "GET x16, 1% loss"} {
		for _, contender := range []string{directTCP, srcpcat, stunnel} {
			for _, figure := range []string{callsFigure, medianFigure, p999Figure} {
				if c := (cell{name, contender, figure}); !(r.table.median(c) > 0) {
					t.Errorf("%v is missing from:\n%s", c, out)
				}
			}
		}
	}
	if len(r.verdicts) != 1 {
		t.Errorf("the verdicts are %v", r.verdicts)
	}
}
