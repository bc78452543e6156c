package schedule

const (
	// chunksPerShare is how many chunks a worker's share of the rest is cut into. The job then ends
	// on time even if the worker becomes about that much slower.
	chunksPerShare = 6
	// maxGrowth limits a chunk to a multiple of the last, whose speed may have been luck.
	maxGrowth = 4
	// minTimeFactor is how many times its quickest a chunk should take, so that a command
	// that is slow to start is not started over and over at the end.
	minTimeFactor = 4
)

func chss(s *State, w *Worker) (int, Batch) {
	return inUnits(s, byPerformance(s, w, func(w *Worker) float64 { return w.Speed })), Batch{}
}

func byPerformance(s *State, w *Worker, performance func(*Worker) float64) (items float64) {
	if w.Speed == 0 {
		return float64(s.Unit)
	}
	fair := share(s, w, performance) * float64(s.Remaining)
	least := min(minTimeFactor*w.Quickest.Seconds()*w.Speed, fair/2)
	return min(max(fair/chunksPerShare, least), maxGrowth*float64(max(w.Last, s.Unit)))
}

func inUnits(s *State, items float64) int { return roundUp(items/float64(s.Unit)) * s.Unit }
