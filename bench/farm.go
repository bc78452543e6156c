//go:build linux

package main

import (
	"fmt"

	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/internal/test/farmsim"
	"github.com/srcp/srcp/internal/test/testlan"
)

const (
	boundFigure, worstFigure                 = "time ÷ lower bound", "the worst"
	hoursFigure, peakFigure, suspendedFigure = "hours", "peak °C", "suspensions"
	memoryFigure, coordinatorFigure          = "coordinator's peak MiB", "coordinator's CPU seconds"
	slowedWork                               = "slowed workers"
)

// classics are the schedules that chss must beat.
var classics = []string{"gss", "fac2", "tss"}

// schedulesSuite runs the farm's schedules in the simulator, where every run is the same.
func schedulesSuite(r *run) { compareSchedules(r, 200, 10) }

func compareSchedules(r *run, balanceSeeds, heatSeeds int) {
	var targets []target
	for _, costs := range farmsim.AllCosts {
		name := string(costs) + " costs"
		for _, s := range schedule.All {
			balance := func(contender string, unit int) {
				if !s.Thermostat && r.wanted(name, contender) {
					mean, worst := farmsim.Balance(s, unit, costs, balanceSeeds)
					r.table.add(name, contender, figures{"% over the lower bound": 100 * (mean - 1), boundFigure: mean, worstFigure: worst})
				}
			}
			// It alone depends on a well-chosen chunk.
			if balance(s.Name, 1); s.Name == "fcfs" {
				balance("fcfs, chunk 16", 16)
			}
		}
		targets = append(append(targets, target{of: cell{name, "chss", boundFigure}}.max(1.05)), aheadOfClassics(name)...)
	}
	for _, timeConstant := range []float64{100, 200, 400, 800} {
		for _, heat := range farmsim.Heats(timeConstant) {
			name := fmt.Sprintf("%v to %v °C, τ %v s", heat.Idle, heat.Busy, timeConstant)
			for _, s := range schedule.All {
				if (s.Thermostat || s.Name == "fcfs") && r.wanted(name, s.Name) {
					o := farmsim.Endurance(s, heat, heatSeeds)
					r.table.add(name, s.Name, figures{hoursFigure: o.Seconds / 3600, peakFigure: o.Peak, suspendedFigure: float64(o.Suspensions)})
				}
			}
			targets = append(targets, versus(name, hoursFigure, "tatsa", "fcfs").max(0.8))
		}
	}
	r.report(targets...)
}

func aheadOfClassics(work string) (targets []target) {
	for _, classic := range classics {
		targets = append(targets, versus(work, boundFigure, "chss", classic).max(1))
	}
	return targets
}

// farmSuite runs real farms, with each process in a namespace of its own, and srcpfarm run beside GNU parallel.
func farmSuite(r *run) { runFarms(r, 10_000, 100_000, 1_000_000, 10_000_000) }

func runFarms(r *run, commands int, sizes ...int) {
	const mostWorkers = 16
	hosts := testlan.Bridged(r, 1+mostWorkers).Hosts
	for seed := range r.repeats {
		for _, name := range append([]string{"chss", "awf", "alpha"}, classics...) {
			if j := (job{Contender: name, Seed: uint64(seed), Duration: r.duration}); r.wanted(slowedWork, name) {
				s := j.scenario()
				f := r.farmOnce(j, "slowed worker", len(s.Costs), hosts[:1+len(s.Devices)])
				r.table.add(slowedWork, name, figures{boundFigure: f[secondsFigure] / s.LowerBound() / j.timeScale()})
			}
		}
		for _, items := range sizes {
			if name := fmt.Sprint(items, " items"); r.wanted(name, "chss") {
				r.table.add(name, "chss", r.farmOnce(job{Contender: "chss"}, "quick worker", items, hosts[:1+4]))
			}
		}
	}
	r.report(append(aheadOfClassics(slowedWork), compareRunners(r, commands))...)
}

// farmOnce has the coordinator on the first host, and returns its figures.
func (r *run) farmOnce(j job, role string, items int, hosts []*testlan.Host) figures {
	j.Core, j.Size, j.Peers, j.Server = anyCore, items, len(hosts)-1, newJob("", 0, 0, hosts[0].IP4, hosts[0].IP4).Server
	j.Role = "coordinator"
	all := []*process{r.start(inside(hosts[0]), j)}
	all[0].next()
	for worker, host := range hosts[1:] {
		j.Role, j.Rank = role, worker
		all = append(all, r.start(inside(host), j))
	}
	f := all[0].next()
	for _, p := range all {
		p.wait()
	}
	return f
}
