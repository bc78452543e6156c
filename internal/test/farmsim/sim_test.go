package farmsim_test

import (
	"math"
	"slices"
	"testing"

	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/internal/test/farmsim"
)

func named(t *testing.T, name string) schedule.Schedule {
	s, err := schedule.Named(name)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestTheSimulatorAgreesWithArithmetic(t *testing.T) {
	near := func(what string, got, want, within float64) {
		if math.Abs(got-want) > within {
			t.Errorf("%s is %v, want %v", what, got, want)
		}
	}
	s := farmsim.Scenario{Costs: slices.Repeat([]float64{1}, 100), Overhead: 0.5, Devices: []farmsim.Device{{Speed: 2}, {Speed: 2, LaterSpeed: 1, ChangeAt: 10.5}}}
	near("the lower bound", s.LowerBound(), 10.5+(100-42)/3.0, 1e-9)
	near("the time of static", s.Run(named(t, "static"), 1).Seconds, 10.5+30, 1e-6)

	// From 20 °C towards 60, it passes 40 after 100·ln 2 s, and is then stopped once.
	s = farmsim.Scenario{Costs: []float64{100}, Devices: []farmsim.Device{{Speed: 1, Heat: &farmsim.Heat{Idle: 20, Busy: 60, TimeConstant: 100}}}}
	o := s.Run(named(t, "fcfs"), 1)
	near("the time with a suspension", o.Seconds, 100+farmsim.Suspension, 1e-6)
	near("the peak", o.Peak, 60-40*math.Exp(-0.7), 1e-6)
}

func TestChssEndsNearTheLowerBoundAndAheadOfTheClassics(t *testing.T) {
	const seeds = 30
	for _, costs := range farmsim.AllCosts {
		chss, _ := farmsim.Balance(named(t, "chss"), 1, costs, seeds)
		if chss < 1 || chss > 1.05 {
			t.Errorf("with %s costs, chss takes %.3f times the lower bound", costs, chss)
		}
		for _, name := range []string{"gss", "fac2", "tss"} {
			if other, _ := farmsim.Balance(named(t, name), 1, costs, seeds); other <= chss {
				t.Errorf("with %s costs, %s takes %.3f and chss %.3f", costs, name, other, chss)
			}
		}
	}
}

func TestTatsaStaysCoolAndEndsSooner(t *testing.T) {
	for _, heat := range slices.Concat(farmsim.Heats(100), farmsim.Heats(400)) {
		tatsa, fcfs := farmsim.Endurance(named(t, "tatsa"), heat, 1), farmsim.Endurance(named(t, "fcfs"), heat, 1)
		if tatsa.Seconds > 0.8*fcfs.Seconds || tatsa.Peak > farmsim.Limit || tatsa.Suspensions > 0 || fcfs.Suspensions == 0 {
			t.Errorf("%+v: tatsa gives %+v, and fcfs %+v", heat, tatsa, fcfs)
		}
	}
}
