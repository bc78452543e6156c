//go:build linux

package main

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestEveryProgramMakesCalls(t *testing.T) {
	rows := slices.Clone(programRows)
	for i := range rows {
		rows[i].callers = min(rows[i].callers, 8)
	}
	r, out := briefRun(t, "")
	comparePrograms(r, rows)
	_, summary, _ := strings.Cut(out.String(), "tcp calls/s")
	for _, row := range rows {
		names := []string{row.name + ", unpinned", row.name + ", pinned"}
		if row.program == "raft" {
			names = names[:1]
		}
		for _, name := range names {
			if !strings.Contains(summary, "\n"+name) {
				t.Errorf("%s is missing from the summary:\n%s", name, summary)
			}
			for _, contender := range []string{overTCP, overAuto, overUDP} {
				for _, figure := range []string{callsFigure, medianFigure, tailFigure, cpuFigure} {
					if c := (cell{name, contender, figure}); !(r.table.median(c) > 0) {
						t.Errorf("%v is missing", c)
					}
				}
			}
		}
	}
}

func TestCallersCheckReplies(t *testing.T) {
	for name, c := range map[string]call{
		"short": func(request message) ([]byte, error) { return request[:payloadSize-1], nil },
		"stale": func(message) ([]byte, error) { return newMessage(payloadSize).numbered(0), nil },
		"damaged": func(request message) ([]byte, error) {
			return append(bytes.Clone(request[:payloadSize-1]), ^request[payloadSize-1]), nil
		},
	} {
		if _, err := newNode(new(job)).timeCalls([]call{c}); err == nil {
			t.Errorf("a %s reply was accepted", name)
		}
	}
}

func TestHistogramIsWithinOnePercent(t *testing.T) {
	for _, unit := range []time.Duration{time.Nanosecond, time.Microsecond, time.Minute} {
		h := new(histogram)
		for i := range 1000 {
			h.add(time.Duration(i+1) * unit)
		}
		for _, p := range []float64{1, 50, 99, 100} {
			if got, want := h.percentile(p), time.Duration(10*p)*unit; got > want || got < want-want/100 {
				t.Errorf("percentile %v is %v, want %v", p, got, want)
			}
		}
	}
}

func TestSummaryMarksMisses(t *testing.T) {
	r, out := briefRun(t, "")
	r.table.add("row", overTCP, figures{callsFigure: 100, tailFigure: 50, cpuFigure: 7})
	r.table.add("row", overAuto, figures{callsFigure: 400, tailFigure: 60, cpuFigure: 8})
	r.table.add("row", overUDP, figures{callsFigure: 80, tailFigure: 40})
	r.report(programRow{auto: 3, udp: leastOverUDP}.targets("row")...)
	r.summarizePrograms([]string{"row", "not measured"})
	if got, want := strings.Join(strings.Fields(out.String()), " "), "row 100 4 0.8* 50 60* 40 7 8 -"; !strings.HasSuffix(got, want) {
		t.Errorf("got %s\nwant it to end with %s", got, want)
	}
}

func TestCallsSuiteGivesFigures(t *testing.T) {
	r, out := briefRun(t, ", pinned")
	if callsSuite(r); len(r.verdicts) != 11 {
		t.Errorf("%d verdicts, want 11, in:\n%s", len(r.verdicts), out)
	}
}
