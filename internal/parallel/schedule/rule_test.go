package schedule_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

func rule(t rapid.TB, name string) schedule.Rule {
	s, err := schedule.Named(name)
	if err != nil {
		t.Fatal(err)
	}
	return s.Rule
}

// These were worked out from the published formulas, apart from this code.
func TestPlansFollowTheFormulas(t *testing.T) {
	even, uneven := []float64{1, 1, 1, 1}, []float64{4, 2, 1, 1}
	for _, c := range []struct {
		name   string
		unit   int
		speeds []float64
		want   string
	}{
		{"static", 1, uneven, "250 250 250 250]"},
		{"fcfs", 300, even, "300 300 300 100]"},
		{"gss", 1, even, "250 188 141 106 79 59 45 33 25 19 14 11 8 6 4 3 3 2 1 1 1 1]"},
		{"gss", 50, even, "250 188 141 106 79 59 50 50 50 27]"},
		{"fac2", 1, even, "125 125 125 125 63 63 63 63 31 31 31 31 16 16 16 16 8 8 8 8 4 4 4 4 2 2 2 2 1 1 1 1]"},
		{"tss", 1, even, "125 117 109 101 93 85 77 69 61 53 45 37 28]"},
		{"alpha", 1, uneven, "400 200 100 100 50 38 28 21 16 12 9 7 5 4 3 2 2 1 1 1]"},
		{"awf", 1, uneven, "250 125 63 62 "},
		{"chss", 10, uneven, "90 40 20 20 "},
	} {
		got := fmt.Sprint(slices.Collect(schedule.Plan(rule(t, c.name), 1000, c.unit, c.speeds)))
		if !strings.HasPrefix(got, "["+c.want) {
			t.Errorf("%s gives %s, want [%s", c.name, got, c.want)
		}
	}
}

func TestEveryPlanCoversTheJob(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := rapid.SampledFrom(schedule.All).Draw(t, "schedule")
		items := rapid.OneOf(rapid.IntRange(0, 3000), rapid.Just(schedule.MaxItems)).Draw(t, "items")
		unit := rapid.IntRange(1, 50).Draw(t, "unit")
		if s.Name == "fcfs" {
			unit += items / 3000
		}
		left := items
		for size := range schedule.Plan(s.Rule, items, unit, rapid.SliceOfN(rapid.Float64Range(0.1, 10), 1, 9).Draw(t, "speeds")) {
			left -= size
			if multiples := s.Name == "chss" || s.Name == "tatsa"; size < 1 || left > 0 && (size < unit || multiples && size%unit != 0) {
				t.Fatalf("a chunk of %d, with %d left", size, left)
			}
		}
		if left != 0 {
			t.Fatalf("%d items are left", left)
		}
	})
}

func TestTatsaGivesHotAndFlatDevicesLess(t *testing.T) {
	size := func(name string, c schedule.Condition, heating float64) int {
		w := &schedule.Worker{Speed: 100, Last: 1e6, Condition: c, Heating: heating}
		size, _ := rule(t, name)(&schedule.State{Remaining: 120_000, Unit: 1, Workers: []*schedule.Worker{w, {Speed: 100}}}, w)
		return size
	}
	headroom := func(degrees float64) schedule.Condition {
		return schedule.Condition{HasSensor: true, Headroom: degrees}
	}
	for what, c := range map[string][2]int{
		"no sensor":          {size("tatsa", schedule.Condition{}, 0), 10_000},
		"cool":               {size("tatsa", headroom(15), 0), 10_000},
		"warm":               {size("tatsa", headroom(2.5), 0), 6667},
		"warming":            {size("tatsa", headroom(10.3), 0.5), 2000},
		"at the limit":       {size("tatsa", headroom(0), 0.5), 1},
		"a quarter charged":  {size("tatsa", schedule.Condition{OnBattery: true, Charge: 0.25}, 0), 4000},
		"chss takes no heed": {size("chss", headroom(0), 0.5), 10_000},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: a chunk of %d, want %d", what, c[0], c[1])
		}
	}
}

func TestAThermostatRestsOnlyWhileThatHelps(t *testing.T) {
	var thermostat schedule.Thermostat
	for _, step := range []struct {
		second   int
		headroom float64
		rest     bool
	}{
		{0, 1.6, false}, {1, 1.2, false}, {2, 0.6, true}, // The next rise would pass the margin.
		{3, 1, true}, {4, 1.2, false}, {5, 0.2, true},
		{64, 0.2, true}, {65, 0.2, false}, {124, 0.2, false}, {125, 0.2, true}, // The room is that warm.
	} {
		if got := thermostat.Rest(time.Duration(step.second)*time.Second, schedule.Condition{HasSensor: true, Headroom: step.headroom}); got != step.rest {
			t.Fatalf("%+v: got %v", step, got)
		}
	}
	if thermostat.Rest(126*time.Second, schedule.Condition{}) {
		t.Error("it rests with no sensor")
	}
}
