//go:build linux

package main

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"
)

func TestFileGoesThroughBothCats(t *testing.T) {
	r, out := briefRun(t, "")
	r.repeats = 2
	fileSuite(r)
	for _, contender := range []string{srcpcat, netcat} {
		for _, figure := range []string{secondsFigure, bandwidthFigure, bothCPUFigure} {
			if samples := r.table.samples[cell{"0.02 GB file", contender, figure}]; len(samples) != r.repeats || slices.Min(samples) <= 0 {
				t.Errorf("%s has %v for %s in:\n%s", contender, samples, figure, out)
			}
		}
	}
	if len(r.verdicts) != 1 || r.verdicts[0].Of != "srcpcat / nc" {
		t.Errorf("the verdicts are %v", r.verdicts)
	}
}

func TestFileSuiteHonoursOnly(t *testing.T) {
	r, out := briefRun(t, "/nc$")
	fileSuite(r)
	if len(r.table.rows) != 1 || r.table.rows[0].contender != netcat || len(r.verdicts) != 0 {
		t.Errorf("want only nc, and no verdict, in:\n%s", out)
	}
}

func TestCompareFilesNoticesAnyDifference(t *testing.T) {
	original := []byte(newMessage(2 << 20))
	damaged := slices.Clone(original)
	damaged[len(damaged)-1]++
	for name, duplicate := range map[string][]byte{
		"same": original, "damaged": damaged, "empty": nil, "short": original[:1<<20], "long": append(slices.Clone(original), 0),
	} {
		if err := compareFiles(bytes.NewReader(original), bytes.NewReader(duplicate)); (err == nil) != (name == "same") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWantOfRoomIsExplained(t *testing.T) {
	if err := checkRoom(math.MaxInt64); err == nil || !strings.Contains(err.Error(), memoryFolder+" has room for") {
		t.Errorf("got %v", err)
	}
}
