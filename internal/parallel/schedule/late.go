package schedule

import "time"

// A chunk is late after lateness times what its worker's speed promised, plus grace. Each
// further copy gets twice as long, since the items may simply be dear.
const (
	lateness = 3
	grace    = time.Second
	// blindPatience applies while no speed is known.
	blindPatience = time.Minute
	// forever keeps a time from overflowing.
	forever = 10 * 365 * 24 * time.Hour
)

// patience is zero if w has no speed.
func patience(t *task, w *Worker) time.Duration {
	if w.Speed == 0 {
		return 0
	}
	return grace + time.Duration(min(lateness*float64(t.Len())/w.Speed, forever.Seconds())*float64(time.Second))
}

// late returns the lowest chunk that is overdue, for an idle worker to race its holders.
func (f *Farm) late(now time.Duration, idle *Worker) (lowest *task) {
	for _, w := range f.state.Workers {
		t := w.task
		if t == nil || t.closed || w != t.holders[len(t.holders)-1] {
			continue
		}
		// The holder may be hung, so one whose copy failed must try again in the end.
		if now-t.failedAt < reprieve && !f.mayTry(now, idle, t) {
			continue
		}
		allowed := w.patience
		if allowed == 0 {
			allowed = patience(t, idle)
		}
		if allowed == 0 {
			allowed = blindPatience
		}
		if (now-w.startedAt)>>(len(t.holders)-1) > allowed && (lowest == nil || t.From < lowest.From) {
			lowest = t
		}
	}
	return lowest
}
