//go:build linux

package main

import (
	"bytes"
	"math"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if encoded := os.Getenv(jobVariable); encoded != "" {
		os.Exit(childMain(encoded))
	}
	os.Exit(m.Run())
}

// The figures of so short a run mean nothing; it shows that every contender works.
func TestEveryContenderGivesFigures(t *testing.T) {
	var out bytes.Buffer
	r := &run{options: options{duration: 20 * time.Millisecond, repeats: 1, only: regexp.MustCompile("")}, TB: t, out: &out}
	speedSuite(r)
	for name := range contenders {
		if name == overUnix || name == overConn || name == withTLS {
			continue // The verdicts of TestLocalSuiteGivesFigures and TestSecureSuiteGivesFigures need theirs.
		}
		trip, rate := r.table.median(cell{roundTrips.name, name, cpuFigure}), r.table.median(cell{messages.name, name, rateFigure})
		if !(trip > 0 || rate > 0 || r.table.median(cell{bulk.name, name, bandwidthFigure}) > 0) {
			t.Errorf("%s has no figures", name)
		}
	}
	if verdicts := strings.Count(out.String(), " met\n") + strings.Count(out.String(), " MISSED\n"); verdicts != 20 {
		t.Errorf("%d verdicts, want 20, in:\n%s", verdicts, &out)
	}
}

func TestSecureSuiteGivesFigures(t *testing.T) {
	r, out := briefRun(t, "^(64 |handshake, pinned)")
	if secureSuite(r); len(r.verdicts) != 4 {
		t.Errorf("%d verdicts, want 4, in:\n%s", len(r.verdicts), out)
	}
}

// canned is a link that yields fixed messages.
type canned []message

func (*canned) send([]byte) error { return nil }
func (*canned) Close() error      { return nil }

func (c *canned) receive(msg []byte) error {
	copy(msg, (*c)[0])
	*c = (*c)[1:]
	return nil
}

func TestReceiverNoticesDamageAndWrongAnswers(t *testing.T) {
	damaged := newMessage(64).numbered(2)
	damaged[63]++
	r := newReceiver(&canned{newMessage(64).numbered(1), damaged, newMessage(64).numbered(4)}, 64)
	for number, wantOK := range []bool{true, false, false} {
		if err := r.exchange(newMessage(64), uint64(number+1)); (err == nil) != wantOK {
			t.Errorf("exchange %d: %v", number+1, err)
		}
	}
}

func TestReportJudgesTheMedianRatio(t *testing.T) {
	var out bytes.Buffer
	r := &run{out: &out}
	for _, sample := range []float64{9, 2, 3} {
		r.table.add("work", "ours", figures{"x": sample})
		r.table.add("work", "theirs", figures{"x": 4})
	}
	ratio := versus("work", "x", "ours", "theirs")
	r.report(ratio.max(0.8), ratio.min(0.8), versus("work", "x", "ours", "absent").min(1))
	got := strings.Join(strings.Fields(out.String()), " ")
	want := "work x ours 3 (2–9) theirs 4 (4–4) work, x ours / theirs 0.75 ≤ 0.8 met work, x ours / theirs 0.75 ≥ 0.8 MISSED"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestJain(t *testing.T) {
	if total, index := jain([]float64{3, 1, 0, 0}); total != 4 || math.Abs(index-0.4) > 1e-9 {
		t.Errorf("total %v and index %v, want 4 and 0.4", total, index)
	}
}
