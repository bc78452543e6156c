package farmsim

import "github.com/srcp/srcp/internal/parallel/schedule"

// Balance returns the mean and the worst time that a schedule takes over the first Unequal
// scenarios, as a multiple of the lower bound.
func Balance(plan schedule.Schedule, unit int, costs Costs, seeds int) (mean, worst float64) {
	for seed := range uint64(seeds) {
		s := Unequal(seed, costs)
		ratio := s.Run(plan, unit).Seconds / s.LowerBound()
		mean, worst = mean+ratio/float64(seeds), max(worst, ratio)
	}
	return mean, worst
}

// Endurance returns a schedule's mean time over the first Hot scenarios, their highest
// temperature, and their suspensions in all.
func Endurance(plan schedule.Schedule, heat Heat, seeds int) (total Outcome) {
	for seed := range uint64(seeds) {
		o := Hot(seed, heat).Run(plan, 1)
		total.Seconds += o.Seconds / float64(seeds)
		total.Peak, total.Suspensions = max(total.Peak, o.Peak), total.Suspensions+o.Suspensions
	}
	return total
}

// Heats returns a cool and a warm room, with a mild and a fierce device in each.
func Heats(timeConstant float64) []Heat {
	return []Heat{{22, 45, timeConstant}, {22, 60, timeConstant}, {30, 45, timeConstant}, {30, 60, timeConstant}}
}
