package farm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// assignment is a chunk that a core is computing.
type assignment struct {
	Chunk
	drop    context.CancelFunc
	results *queue[*result]
	// last has a token once the last result is in the queue.
	last chan struct{}

	mu sync.Mutex
	// current is the first item without a result, and end the first that will get none.
	current, end int
}

// result is that of one call of the worker's function.
type result struct {
	schedule.Range
	timing
	output spool
	err    error
	last   bool
}

// trim gives up the items that have not started, and returns the new end.
func (a *assignment) trim() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.end = min(a.end, a.current+1)
	return a.end
}

// advance moves on to an item, if that is still part of the assignment.
func (a *assignment) advance(item int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.current = item
	return item < a.end
}

// start computes a chunk in the background.
func (s *workerStream) start(ctx context.Context, chunk Chunk) *assignment {
	a := &assignment{Chunk: chunk, results: newQueue[*result](), last: make(chan struct{}, 1), current: chunk.From, end: chunk.To}
	wanted, drop := context.WithCancel(ctx)
	a.drop = drop
	s.helpers.Go(func() {
		defer drop()
		began, step := time.Now(), chunk.To-chunk.From
		if s.eachItem {
			step = 1
		}
		var r *result
		// This also runs if the function panics or ends its goroutine.
		defer func() {
			if cause := recover(); cause != nil {
				r.err = fmt.Errorf("panic: %v", cause)
			}
			r.Took, r.last = time.Since(began)-r.Start, true
			a.results.put(ctx, r, 0)
			notify(a.last)
		}()
		for from := chunk.From; ; from += step {
			r = &result{Range: schedule.Range{From: from, To: from + step}, output: spool{used: &s.spooled, limit: MaxResult}, err: errGoexit}
			r.Start = time.Since(began)
			if r.err = s.call(wanted, chunk.part(r.Range), &r.output); r.err != nil || !a.advance(r.To) {
				return
			}
			r.Took = time.Since(began) - r.Start
			a.results.put(ctx, r, r.output.size)
		}
	})
	return a
}

var errGoexit = errors.New("the function ended its goroutine")

func (c Chunk) part(items schedule.Range) Chunk {
	if len(c.Inputs) > 0 {
		c.Inputs = c.Inputs[items.From-c.From : items.To-c.From]
	}
	c.From, c.To = items.From, items.To
	return c
}

// call runs the worker's function once, within the limits on time and size.
func (s *workerStream) call(ctx context.Context, chunk Chunk, output *spool) error {
	if s.eachItem {
		if err := s.monitor.awaitUnpaused(ctx); err != nil {
			return err
		}
	}
	if chunk.To-chunk.From > 1 && s.inPieces() {
		output.limit = maxJoinedResult
	}
	if s.timeout > 0 {
		var stop func()
		ctx, stop = s.monitor.withTimeout(ctx, s.timeout)
		defer stop()
	}
	err := s.compute(ctx, chunk, output)
	if _, unfit := errors.AsType[scratchError](output.err); unfit {
		return fmt.Errorf("%w: %w", ErrUnfit, output.err)
	} else if output.err != nil {
		return output.err
	}
	// A function that was cut short may return a part of its result as if it were the whole.
	if ctx.Err() != nil && !errors.Is(err, ErrUnfit) {
		return context.Cause(ctx)
	}
	return err
}
