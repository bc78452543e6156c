//go:build linux

package main

import (
	"maps"
	"testing"
)

func TestMPISuiteGivesFigures(t *testing.T) {
	r, out := briefRun(t, "")
	mpiSuite(r)
	var want []cell
	for _, c := range []string{"srcp auto", "srcp xdp", "srcp udp", openMPI} {
		want = append(want, cell{mpiTrips.name, c, medianFigure}, cell{mpiAllreduce.name, c, medianFigure},
			cell{mpiBulkTrips.name, c, bandwidthFigure}, cell{mpiStream.name, c, bandwidthFigure})
	}
	for _, c := range want {
		if installed(c.contender) == nil && !(r.table.median(c) > 0) {
			t.Errorf("%v is missing from:\n%s", c, out)
		}
	}
	if err := openMPIInstalled(); err != nil {
		t.Skip(err)
	}
	if len(r.verdicts) != 12 {
		t.Errorf("%d verdicts, want 12, in:\n%s", len(r.verdicts), out)
	}
}

func TestLocalSuiteGivesFigures(t *testing.T) {
	if err := openMPIInstalled(); err != nil {
		t.Skip(err)
	}
	r, out := briefRun(t, "")
	if compareLocal(r, 4); len(r.verdicts) != 9 {
		t.Errorf("%d verdicts, want 9, in:\n%s", len(r.verdicts), out)
	}
}

func TestStepTimesBecomeFigures(t *testing.T) {
	for w, own := range map[mpiWork]figures{
		mpiTrips:       {},
		mpiBulkTrips:   {bandwidthFigure: 8.388608},
		mpiStream:      {bandwidthFigure: streamWindow * 4.194304},
		mpiBarriers(2): {secondsFigure: 0.006},
	} {
		want := figures{stepsFigure: 3, medianFigure: 1500, tailFigure: 3500, meanFigure: 2000}
		maps.Copy(want, own)
		got := (&job{Size: w.size, Loop: w.mpiLoop}).stepFigures([]float64{3500, 1000, 1500})
		if !maps.EqualFunc(got, want, func(a, b float64) bool { return short(a) == short(b) }) {
			t.Errorf("%s: got %v, want %v", w.name, got, want)
		}
	}
}

func TestMessagesThatAvoidTheLinkAreNoticed(t *testing.T) {
	j := &job{Size: 8, Loop: mpiLoop{Window: 2}}
	for after, wantOK := range map[linkCounters]bool{{260, 110}: true, {259, 110}: false, {260, 109}: false} {
		if err := j.checkCrossed(10, linkCounters{100, 100}, after); (err == nil) != wantOK {
			t.Errorf("%v: %v", after, err)
		}
	}
}

func TestExamplesAgreeWithTheirTwinsAndGiveFigures(t *testing.T) {
	if err := openMPIInstalled(); err != nil {
		t.Skip(err)
	}
	r, out := briefRun(t, "^(samplesort of 64|cg of 500)/")
	if examplesSuite(r); len(r.verdicts) != 4 {
		t.Errorf("%d verdicts, want 4, in:\n%s", len(r.verdicts), out)
	}
}
