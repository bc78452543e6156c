package schedule

import (
	"slices"
	"time"
)

// trimAfter is how long a chunk runs before its unstarted items are asked back for idle workers.
// Most chunks at the end of a job finish sooner than that.
const trimAfter = 50 * time.Millisecond

// Advance takes the results of the first items of a busy worker's chunk, but not of its last,
// and reports whether they count. Other copies of the chunk become unwanted.
func (f *Farm) Advance(now time.Duration, w *Worker, items int) (counts bool) {
	t := w.task
	if w.advanced, w.failures = w.advanced+items, 0; t.closed {
		return false
	}
	t.keepFor(w)
	t.From, t.reportedLate, t.barred = t.From+items, false, nil
	w.progressAt, w.allowedTime = now, allowedTime(t, w)
	return true
}

// Trim ends a busy worker's chunk before the item end, and takes back the rest.
func (f *Farm) Trim(w *Worker, end int) {
	t := w.task
	if t.closed || end >= t.To {
		return
	}
	t.keepFor(w)
	f.put(&task{Range: Range{end, t.To}})
	t.To = end
	w.allowedTime = allowedTime(t, w)
}

// ShouldTrim reports, once for each chunk, that its worker should be asked to give back the items
// that it has not started: because another worker is idle, or because the job has failed before them.
func (f *Farm) ShouldTrim(now time.Duration, w *Worker, anyIdle bool) bool {
	t := w.task
	if t == nil || t.closed || !w.Itemwise || w.trimAsked || t.Len() == 1 {
		return false
	}
	w.trimAsked = f.pastFailure(t) || anyIdle && now-w.startedAt >= trimAfter
	w.trimAskedAt = now
	return w.trimAsked
}

// keepFor makes w the only holder.
func (t *task) keepFor(w *Worker) {
	for _, other := range t.holders {
		if other != w {
			other.task = &task{Range: t.Range, closed: true}
		}
	}
	t.holders = slices.DeleteFunc(t.holders, func(other *Worker) bool { return other != w })
}
