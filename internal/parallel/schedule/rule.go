package schedule

import (
	"fmt"
	"math"
	"strings"
)

// A Rule returns the size of a worker's next chunk, and the batch from which that comes.
// It changes nothing. The Farm then raises the size to the Unit, and
// cuts it to what there is.
type Rule func(s *State, w *Worker) (size int, batch Batch)

// Schedule is a way to share out a job.
type Schedule struct {
	Name string
	Rule Rule
	// Thermostat is set if workers should run one.
	Thermostat bool
}

// All has the default first.
var All = []Schedule{
	{"chss", chss, false}, {"tatsa", tatsa, true}, {"static", static, false}, {"fcfs", fcfs, false}, {"gss", gss, false},
	{"fac2", fac2, false}, {"tss", tss, false}, {"awf", awf, false}, {"alpha", alpha, false},
}

// Named returns the Schedule of that name.
func Named(name string) (Schedule, error) {
	var names []string
	for _, s := range All {
		if strings.EqualFold(s.Name, name) {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return Schedule{}, fmt.Errorf("there is no schedule %q: use one of %s", name, strings.Join(names, ", "))
}

func static(s *State, _ *Worker) (int, Batch) { return ceilDiv(s.Items, len(s.Workers)), Batch{} }

func fcfs(s *State, _ *Worker) (int, Batch) { return s.Unit, Batch{} }

func gss(s *State, _ *Worker) (int, Batch) { return ceilDiv(s.Remaining, len(s.Workers)), Batch{} }

func fac2(s *State, _ *Worker) (int, Batch) {
	if s.Batch.Left > 0 {
		return s.Batch.Size, s.Batch
	}
	size := max(ceilDiv(s.Remaining, 2*len(s.Workers)), s.Unit)
	return size, Batch{size, min(size, s.Remaining) * len(s.Workers)}
}

func tss(s *State, _ *Worker) (int, Batch) {
	first, last := max(ceilDiv(s.Items, 2*len(s.Workers)), s.Unit), s.Unit
	steps := ceilDiv(2*s.Items, first+last)
	return max(first-min(s.Issued, steps)*((first-last)/max(steps-1, 1)), last), Batch{}
}

// awf is AWF-B.
func awf(s *State, w *Worker) (int, Batch) {
	size, batch := fac2(s, w)
	if w.Average == 0 {
		return s.Unit, batch
	}
	weight := share(s, w, func(w *Worker) float64 { return w.Average }) * float64(len(s.Workers))
	return min(roundUp(weight*float64(size)), batch.Left), batch
}

// alphaPart is how much of the job the hybrid deals out at once, by declared speed.
const alphaPart = 0.8

func alpha(s *State, w *Worker) (int, Batch) {
	// One that joins late finds that part gone.
	if w.Chunks > 0 || s.Issued >= 2*len(s.Workers) {
		return gss(s, w)
	}
	return roundUp(alphaPart * float64(s.Items) * share(s, w, func(w *Worker) float64 { return w.Declared })), Batch{}
}

// share returns w's part of all the workers' speed. One whose speed is zero has not been
// measured, and counts as average. One that is paused counts too, since it may soon be back.
func share(s *State, w *Worker, speed func(*Worker) float64) float64 {
	var sum, measured float64
	for _, other := range s.Workers {
		if speed(other) > 0 {
			sum, measured = sum+speed(other), measured+1
		}
	}
	return speed(w) / sum * measured / float64(len(s.Workers))
}

// roundUp is at least 1, and forgives the error of floating point.
func roundUp(items float64) int { return max(int(math.Ceil(items*(1-1e-12))), 1) }
