package schedule

const (
	// fullShareHeadroom is the headroom, in degrees, below which a worker's share shrinks.
	fullShareHeadroom = 5.0
	// leastWeight keeps a hot or nearly flat device from counting for nothing.
	leastWeight = 0.25
	// lookahead is the seconds over which a worker's trend is followed.
	lookahead = 10.0
)

func tatsa(s *State, w *Worker) (int, Batch) {
	items := byPerformance(s, w, fitness)
	if w.HasSensor && w.Heating > 0 {
		// Heating slows as a device warms, so a straight line errs on the safe side.
		items = min(items, (w.Headroom-margin)/w.Heating*w.Speed)
	}
	return inUnits(s, items), Batch{}
}

func fitness(w *Worker) float64 {
	weight := func(part float64) float64 { return min(max(part, leastWeight), 1) }
	fit := w.Speed
	if w.HasSensor {
		fit *= weight((w.Headroom - w.Heating*lookahead) / fullShareHeadroom)
	}
	if w.OnBattery {
		fit *= weight(w.Charge)
	}
	return fit
}
