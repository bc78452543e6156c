package mpi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// WaitContext is Wait, but gives up when ctx ends, with an error that matches the context's.
// The operation is then still under way: leave its slice alone, and wait for it again later.
func (r *Request) WaitContext(ctx context.Context) (Status, error) {
	if r == nil || r.comm == nil && !r.done {
		return noMessage, errNoRequest
	}
	if r.comm == nil {
		return r.status, r.err
	}
	j := r.comm.job
	j.mu.Lock()
	defer j.mu.Unlock()
	return r.wait(ctx)
}

// WaitAll waits for every request, and returns the first one's error. It skips nil.
func WaitAll(requests ...*Request) error { return WaitAllContext(context.Background(), requests...) }

// WaitAllContext is WaitAll, but gives up as WaitContext does. The context's error then comes
// before any other, since it means that some requests are still under way.
func WaitAllContext(ctx context.Context, requests ...*Request) (err error) {
	for _, r := range requests {
		if r == nil {
			continue
		}
		_, failure := r.WaitContext(ctx)
		if failure != nil && errors.Is(failure, errGaveUp) {
			return failure
		}
		err = cmp.Or(err, failure)
	}
	return err
}

// WaitAny waits until one of a job's requests is over, and returns its index and its result.
// It skips nil, so set that element to nil to wait for the next. With none left, index is -1.
func WaitAny(requests ...*Request) (index int, status Status, err error) {
	return WaitAnyContext(context.Background(), requests...)
}

// WaitAnyContext is WaitAny, but gives up as WaitContext does, with an index of -1.
func WaitAnyContext(ctx context.Context, requests ...*Request) (index int, status Status, err error) {
	var j *job
	for i, r := range requests {
		switch {
		case r == nil:
		case r.comm == nil:
			status, err = r.Wait()
			return i, status, err
		case j != nil && j != r.comm.job:
			return -1, noMessage, errors.New("mpi: WaitAny needs requests from one job")
		default:
			j = r.comm.job
		}
	}
	if j == nil {
		return -1, noMessage, nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	mark := func(change int) {
		for _, r := range requests {
			// A collective that can go on in several ways is no proof of a deadlock.
			if r != nil && !r.space.collective() {
				r.awaited += change
			}
		}
	}
	mark(1)
	err = j.awaitContext(ctx, func() bool {
		index = slices.IndexFunc(requests, func(r *Request) bool { return r != nil && r.over() })
		return index >= 0
	})
	if mark(-1); !errors.Is(err, errGaveUp) {
		if err != nil {
			index = slices.IndexFunc(requests, func(r *Request) bool { return r != nil })
		}
		status, err = requests[index].wait(ctx)
	}
	if errors.Is(err, errGaveUp) {
		return -1, noMessage, err
	}
	return index, status, err
}

var errGaveUp = errors.New("mpi: gave up waiting")

func gaveUp(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w: %w: %w", errGaveUp, ctx.Err(), cause)
	}
	return fmt.Errorf("%w: %w", errGaveUp, ctx.Err())
}

// awaitContext is await, but also returns when ctx ends.
func (j *job) awaitContext(ctx context.Context, done func() bool) error {
	if ctx.Done() == nil || done() {
		return j.await(done)
	}
	defer j.wakeAfter(ctx)()
	err := j.await(func() bool { return done() || ctx.Err() != nil && j.err == nil })
	if err == nil && !done() {
		return gaveUp(ctx)
	}
	return err
}

// wakeAfter calls wake when ctx ends.
func (j *job) wakeAfter(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.wake()
	})
}
