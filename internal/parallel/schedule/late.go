package schedule

import "time"

// A chunk is late after lateFactor times what its worker's speed promised, plus grace. Each
// further copy gets twice as long, since the items may simply be slow.
const (
	lateFactor = 3
	grace      = time.Second
	// unmeasuredTime is allowed while no speed is known.
	unmeasuredTime = time.Minute
	// noticeAfter keeps the user from hearing of every item that is a little slower than the last.
	noticeAfter = 5 * time.Second
	// forever keeps a time from overflowing.
	forever = 10 * 365 * 24 * time.Hour
)

// allowedTime returns how long w may take over t before it is late, or zero if w's speed is unknown.
func allowedTime(t *task, w *Worker) time.Duration {
	if w.Speed == 0 {
		return 0
	}
	return grace + time.Duration(min(lateFactor*float64(t.Len())/w.Speed, forever.Seconds())*float64(time.Second))
}

// mayCopy bounds the copies of a chunk, so that an item that hangs everywhere leaves most workers free.
func (f *Farm) mayCopy(now time.Duration, t *task, idle *Worker) bool {
	active := 0
	for _, w := range t.holders {
		// Trimming is cheaper, if the worker answers. Two commands for one item could write one file.
		if w.Itemwise && (w.Machine == idle.Machine || t.Len() > 1 && (!w.trimAsked || now-w.trimAskedAt < grace)) {
			return false
		}
		if !w.Paused {
			active++
		}
	}
	return f.config.Copies > 1 && active < f.config.Copies
}

// Overdue reports, once, that a worker's chunk is late enough to tell the user. It returns the items
// that may be the cause, and the time since the last result.
func (f *Farm) Overdue(now time.Duration, w *Worker) (items Range, waited time.Duration, overdue bool) {
	t, waited := w.task, now-w.progressAt
	if t == nil || t.closed || t.reportedLate || w.Paused || waited < noticeAfter {
		return Range{}, 0, false
	}
	judged := *t
	if w.Itemwise {
		judged.To = t.From + 1
	}
	allowed := allowedTime(&judged, w)
	for i := 0; allowed == 0 && i < len(f.state.Workers); i++ {
		allowed = allowedTime(&judged, f.state.Workers[i])
	}
	if allowed == 0 {
		// All items may be this slow, so one notice is enough until some have finished.
		if f.reportedUnmeasured || waited < 2*noticeAfter {
			return Range{}, 0, false
		}
		f.reportedUnmeasured = true
	}
	t.reportedLate = waited > allowed
	return judged.Range, waited, t.reportedLate
}

// late returns the lowest chunk that is overdue, for an idle worker to race its holders.
func (f *Farm) late(now time.Duration, idle *Worker) (lowest *task) {
	for _, w := range f.state.Workers {
		t := w.task
		if t == nil || t.closed || w != t.holders[len(t.holders)-1] {
			continue
		}
		if !f.mayCopy(now, t, idle) {
			continue
		}
		// The holder may be hung, so one whose copy failed must try again in the end.
		if now-t.failedAt < retryHold && !f.mayTry(now, idle, t) {
			continue
		}
		allowed := w.allowedTime
		if allowed == 0 {
			allowed = allowedTime(t, idle)
		}
		if allowed == 0 {
			allowed = unmeasuredTime
		}
		if (now-w.progressAt)>>(len(t.holders)-1) > allowed && (lowest == nil || t.From < lowest.From) {
			lowest = t
		}
	}
	return lowest
}
