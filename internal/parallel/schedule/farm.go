package schedule

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// MaxItems leaves the rules room for their arithmetic.
const MaxItems = min(1<<40, math.MaxInt/8)

// defaultCopies lets one other worker take over from one that is slow or hung.
const defaultCopies = 2

// Config is a Farm's settings.
type Config struct {
	Rule Rule
	// Unit is the least chunk, and Attempts the times that an item may fail. Both are at least 1.
	Unit, Attempts int
	// Quorum is how many workers must have come before any gets a chunk.
	Quorum int
	// Fit, if set, returns how many items of a range can go out together, at least 1.
	Fit func(Range) int
	// Copies is how many workers may compute an item at once, by default 2.
	Copies int
	// Longest, if set, is how long a chunk should take at most, unless its worker is Itemwise.
	Longest time.Duration
	// KeepGoing lets the job go on past an item that has failed for good.
	KeepGoing bool
}

// Farm hands out items, and sees that each is counted once.
type Farm struct {
	config Config
	state  State
	// pending is in ascending order. Its tasks are never joined, so a failed chunk stays split.
	pending []*task
	// running counts the tasks that are handed out and still wanted.
	running int
	failure *Failure
	// horizon is the first item that is held back, or zero.
	horizon int
	// reportedUnmeasured is set once a chunk has been called overdue while no speed was known.
	reportedUnmeasured bool
}

type task struct {
	Range
	// holders is the workers that have it, in the order in which they got it.
	holders []*Worker
	// barred is those whose copy failed while another ran on.
	barred []*Worker
	// closed is set once no result for it is wanted.
	closed bool
	// fresh is set for added items that have never been handed out, which later ones may join.
	fresh bool
	// failedOn has a machine for each time that this single item has failed.
	failedOn []string
	// failedAt is when it, or a copy, last failed.
	failedAt     time.Duration
	reportedLate bool
}

// New returns a Farm of the items in todo, which is in ascending order.
func New(config Config, todo []Range) *Farm {
	config.Copies = cmp.Or(config.Copies, defaultCopies)
	f := &Farm{config: config, state: State{Unit: min(config.Unit, MaxItems)}}
	for _, r := range todo {
		f.put(&task{Range: r})
	}
	f.state.Items = f.state.Remaining
	return f
}

// Add appends items, which lie past all others.
func (f *Farm) Add(r Range) {
	f.state.Items += r.Len()
	if last := len(f.pending) - 1; last >= 0 && f.pending[last].To == r.From && f.pending[last].fresh {
		f.pending[last].To = r.To
		f.state.Remaining += r.Len()
		return
	}
	f.put(&task{Range: r, fresh: true})
}

// HoldBack hands out no chunk that starts at or past an item. Zero lifts the limit.
func (f *Farm) HoldBack(item int) { f.horizon = item }

// Done reports whether every item has been counted, or every one before the Failure.
func (f *Farm) Done() bool { return len(f.pending) == 0 && f.running == 0 }

// Pending reports whether any items wait for a worker. If none do, Assign finds only late chunks.
func (f *Farm) Pending() bool { return len(f.pending) > 0 }

// Join adds a worker.
func (f *Farm) Join(machine string, declared float64) *Worker {
	w := &Worker{Machine: machine, Declared: declared}
	f.state.Workers = append(f.state.Workers, w)
	return w
}

// Leave removes a worker. Its chunk goes back, and is not taken to have failed.
func (f *Farm) Leave(w *Worker) {
	f.state.Workers = slices.DeleteFunc(f.state.Workers, func(other *Worker) bool { return other == w })
	if t := w.release(); t != nil && !t.closed && len(t.holders) == 0 {
		f.close(t)
		f.put(&task{Range: t.Range, failedOn: t.failedOn, failedAt: t.failedAt})
	}
}

// Assign returns a chunk for a worker, if it should have one now. Otherwise ask again after
// any other call, and as time passes.
func (f *Farm) Assign(now time.Duration, w *Worker) (Range, bool) {
	s := &f.state
	if w.Busy() || w.Paused || s.Issued == 0 && len(s.Workers) < f.config.Quorum || f.backingOff(now, w) {
		return Range{}, false
	}
	var t *task
	if i := slices.IndexFunc(f.pending, func(t *task) bool { return f.mayTry(now, w, t) }); i >= 0 && (f.horizon == 0 || f.pending[i].From < f.horizon) {
		t = f.cut(i, w)
	} else if t = f.late(now, w); t == nil {
		return Range{}, false
	}
	t.holders = append(t.holders, w)
	w.task, w.startedAt, w.startHeadroom, w.allowedTime = t, now, w.Headroom, allowedTime(t, w)
	w.advanced, w.progressAt, w.trimAsked = 0, now, false
	w.Chunks++
	return t.Range, true
}

// cut takes w's chunk from the start of a pending task.
func (f *Farm) cut(i int, w *Worker) *task {
	s, t := &f.state, f.pending[i]
	size, batch := f.config.Rule(s, w)
	if f.config.Longest > 0 && !w.Itemwise {
		size = int(min(float64(size), w.Speed*f.config.Longest.Seconds()))
	}
	if size = min(max(size, s.Unit), t.Len()); f.config.Fit != nil {
		size = f.config.Fit(Range{t.From, t.From + size})
	}
	if size < t.Len() {
		t.From += size
		t = &task{Range: Range{t.From - size, t.From}}
	} else {
		f.pending = slices.Delete(f.pending, i, i+1)
	}
	s.Remaining -= t.Len()
	s.Batch = Batch{batch.Size, batch.Left - t.Len()}
	s.Issued++
	f.running++
	return t
}

// Complete takes a busy worker's success, and reports whether its result counts.
func (f *Farm) Complete(now time.Duration, w *Worker) (counts bool) {
	t := w.release()
	w.measure(now, w.advanced+t.Len())
	w.failures = 0
	if counts = !t.closed; counts {
		f.close(t)
	}
	return counts
}

// Unwanted reports whether a worker is busy with a chunk that no longer counts. It should be
// told to stop, and must still end by Complete or Fail.
func (w *Worker) Unwanted() bool { return w.Busy() && w.task.closed }

func (w *Worker) release() *task {
	t := w.task
	if w.task = nil; t != nil {
		t.holders = slices.DeleteFunc(t.holders, func(other *Worker) bool { return other == w })
	}
	return t
}

func (f *Farm) close(t *task) {
	t.closed = true
	f.running--
}

func (f *Farm) put(t *task) {
	if f.pastFailure(t) {
		return
	}
	i, _ := slices.BinarySearchFunc(f.pending, t.From, func(t *task, from int) int { return t.From - from })
	f.pending = slices.Insert(f.pending, i, t)
	f.state.Remaining += t.Len()
}
