//go:build linux

package main

import (
	"bytes"
	"maps"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"
)

// Real output, of fi_pingpong and of ucx_perftest 1.13.
const (
	libfabricHeadings = "bytes   #sent   #ack     total       time     MB/sec    usec/xfer   Mxfers/sec\n"
	libfabricOutput   = libfabricHeadings + "64      2k      =2k      250k        0.16s      1.63      39.16       0.03\n"
	ucxHeadings       = "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"
	ucxTripOutput     = ucxHeadings + "5000,7.107,20.210,20.210,3.02,3.02,49480,49480\n"
	ucxBulkOutput     = ucxHeadings + "5000,7.252,99.017,99.017,631.20,631.20,10099,10099\n"
	ucxFailedOutput   = ucxHeadings + "[1798211652.897977] [vm:3253 :0]    perftest_run.c:334  UCX  ERROR Failed to run test: No such device\n"
)

func TestToolOutputBecomesOurFigures(t *testing.T) {
	for _, c := range []struct {
		tool   tool
		work   work
		output string
		want   figures
	}{
		{libfabric, roundTrips, libfabricOutput, figures{medianFigure: 78.32, tripsFigure: 12768}},
		{ucx, roundTrips, ucxTripOutput, figures{medianFigure: 14.214, tripsFigure: 24740}},
		{ucx, bulk, ucxBulkOutput, figures{rateFigure: 0.010099, bandwidthFigure: 631.20 * (1 << 20) * 8 / 1e9}},
		{libfabric, roundTrips, libfabricHeadings, nil},
		{ucx, roundTrips, ucxFailedOutput, nil},
		{ucx, bulk, "", nil},
	} {
		got, err := c.tool.parse(&job{Role: c.work.client, Size: c.work.size}, c.output)
		near := func(a, b float64) bool { return math.Abs(a/b-1) < 1e-4 }
		if (err != nil) != (c.want == nil) || err == nil && !maps.EqualFunc(got, c.want, near) {
			t.Errorf("got %v and error %v, want %v, from:\n%s", got, err, c.want, c.output)
		}
	}
}

// briefRun takes the measurements that match only, once.
func briefRun(t *testing.T, only string) (*run, *bytes.Buffer) {
	out := new(bytes.Buffer)
	return &run{options: options{duration: 10 * time.Millisecond, repeats: 1, only: regexp.MustCompile(only)}, TB: t, out: out}, out
}

func TestToolsGiveFigures(t *testing.T) {
	r, out := briefRun(t, "libfabric|ucx")
	speedSuite(r)
	for _, c := range []cell{
		{roundTrips.name, "libfabric rxd", medianFigure}, {roundTrips.name, "ucx tcp", medianFigure},
		{messages.name, "ucx tcp", rateFigure}, {bulk.name, "ucx tcp", bandwidthFigure},
	} {
		if !(r.table.median(c) > 0) {
			t.Errorf("%v is missing from:\n%s", c, out)
		}
	}
}

func TestMissingProgramIsReportedOnce(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	r, out := briefRun(t, "")
	for contender, debianPackage := range map[string]string{"libfabric rxd": "libfabric-bin", "ucx tcp": "ucx-utils", "nc": "netcat-openbsd", openMPI: "openmpi-bin"} {
		if r.wanted("one", contender) || r.wanted("another", contender) || strings.Count(out.String(), debianPackage) != 1 {
			t.Errorf("%s should be left out, with one note, in:\n%s", contender, out)
		}
	}
	if !r.wanted("one", "tcp") {
		t.Error("a built-in contender was left out")
	}
}
