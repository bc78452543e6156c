package schedule

import "time"

// history is the Farm's own record of a Worker.
type history struct {
	// task is what it is doing, since startedAt, when it had startHeadroom.
	task          *task
	startedAt     time.Duration
	startHeadroom float64
	// advanced counts the items of the chunk that it has reported, the last at progressAt.
	advanced   int
	progressAt time.Duration
	// allowedTime is how long it may take from then.
	allowedTime time.Duration
	trimAsked   bool
	trimAskedAt time.Duration

	finished                    float64
	weightedItems, weightedTime float64

	// failures counts those in a row, of which the last was at failedAt.
	failures int
	failedAt time.Duration
}

// Busy reports whether the worker has a chunk.
func (w *Worker) Busy() bool { return w.task != nil }

func (w *Worker) measure(now time.Duration, items int) {
	took := max(now-w.startedAt, time.Microsecond)
	w.finished++
	w.weightedItems += w.finished * float64(items)
	w.weightedTime += w.finished * took.Seconds()
	w.Last, w.Speed, w.Average = items, float64(items)/took.Seconds(), w.weightedItems/w.weightedTime
	if w.Quickest == 0 || took < w.Quickest {
		w.Quickest = took
	}
	w.Heating = max(w.startHeadroom-w.Headroom, 0) / took.Seconds()
}
