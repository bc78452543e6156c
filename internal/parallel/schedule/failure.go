package schedule

import (
	"slices"
	"time"
)

const (
	// A worker that fails suspectAfter chunks in a row may itself be at fault. While others
	// work, it gets no chunk for firstBackoff, and twice as long after each further failure.
	suspectAfter = 3
	firstBackoff = 100 * time.Millisecond
	maxDoublings = 10
	// retryHold is how long a chunk that has failed is kept for a worker that is paused, or may be hung.
	retryHold = time.Minute
)

// Failure is an item that has used up its attempts.
type Failure struct {
	Item int
	// Machine and Reason are those of the last attempt.
	Machine, Reason string
}

// Failure returns the item that ends the job, the lowest that has failed for good, or nil.
func (f *Farm) Failure() *Failure { return f.failure }

func (f *Farm) pastFailure(t *task) bool { return f.failure != nil && t.From > f.failure.Item }

// Verdict is what a failure means for its chunk.
type Verdict int

const (
	// Ignored means that the chunk was no longer wanted.
	Ignored Verdict = iota
	// Retried means that its items get another try.
	Retried
	// Final means that its one item has used up its attempts.
	Final
)

// Fail takes a busy worker's failure, and says what follows from it. A chunk
// goes back in halves, and a single item as it is until its attempts are used up.
func (f *Farm) Fail(now time.Duration, w *Worker, reason string) Verdict {
	t := w.release()
	if t.closed {
		// It was slower than this, or it would have won.
		w.Speed = min(w.Speed, float64(w.advanced+t.Len())/max(now-w.startedAt, time.Microsecond).Seconds())
		return Ignored
	}
	w.failures++
	// A second copy that ran where the items had already failed says nothing new about them.
	outOfTurn := len(t.holders) > 0 && !f.mayTry(now, w, t)
	if w.failedAt, t.failedAt = now, now; outOfTurn {
		return Retried
	}
	if t.Len() == 1 {
		t.failedOn = append(t.failedOn, w.Machine)
	}
	if len(t.holders) > 0 && len(t.failedOn) < f.config.Attempts {
		// The other copy may yet succeed.
		t.barred = append(t.barred, w)
		return Retried
	}
	f.close(t)
	switch middle := t.From + t.Len()/2; {
	case t.Len() > 1:
		f.put(&task{Range: Range{t.From, middle}})
		f.put(&task{Range: Range{middle, t.To}})
	case len(t.failedOn) < f.config.Attempts:
		f.put(&task{Range: t.Range, failedOn: t.failedOn, failedAt: now})
	default:
		if !f.config.KeepGoing && !f.pastFailure(t) {
			f.giveUp(&Failure{t.From, w.Machine, reason})
		}
		return Final
	}
	return Retried
}

// giveUp drops all past the item, so that the job ends as a serial loop would.
func (f *Farm) giveUp(failure *Failure) {
	f.failure = failure
	for len(f.pending) > 0 && f.pending[len(f.pending)-1].From > failure.Item {
		last := len(f.pending) - 1
		f.state.Remaining -= f.pending[last].Len()
		f.pending = f.pending[:last]
	}
	for _, w := range f.state.Workers {
		// Items that must not run twice have effects, so those that have started may finish.
		if t := w.task; t != nil && !t.closed && f.pastFailure(t) && (f.config.Copies != 1 || !w.Itemwise) {
			f.close(t)
		}
	}
}

// mayTry keeps an item that has failed for a machine on which it has not, if there is one.
func (f *Farm) mayTry(now time.Duration, w *Worker, t *task) bool {
	if slices.Contains(t.barred, w) {
		return false
	}
	return !slices.Contains(t.failedOn, w.Machine) || !slices.ContainsFunc(f.state.Workers, func(other *Worker) bool {
		stalled := other.Paused || other.Unwanted()
		return (!stalled || now-t.failedAt < retryHold) && !slices.Contains(t.failedOn, other.Machine)
	})
}

func (f *Farm) backingOff(now time.Duration, w *Worker) bool {
	return w.failures >= suspectAfter && now-w.failedAt < firstBackoff<<min(w.failures-suspectAfter, maxDoublings) &&
		slices.ContainsFunc(f.state.Workers, func(other *Worker) bool { return other.Machine != w.Machine && other.failures < suspectAfter })
}
