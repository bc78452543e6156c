package farm

import (
	"context"
	"sync"
)

const (
	// queueBytes is how much a queue holds before its producer waits.
	queueBytes = 512 << 10
	// entryOverhead is roughly what keeping a value costs beside its bytes.
	entryOverhead = 128
)

// queue passes values from one goroutine to another in batches, and is bounded by their bytes.
type queue[T any] struct {
	// ready has a token when there are values, full when the producer waits, and taken when it may go on.
	ready, full, taken chan struct{}

	mu     sync.Mutex
	values []T
	bytes  int
}

func newQueue[T any]() *queue[T] {
	return &queue[T]{ready: make(chan struct{}, 1), full: make(chan struct{}, 1), taken: make(chan struct{}, 1)}
}

// put adds a value, and then waits until the queue has room for another or ctx ends.
func (q *queue[T]) put(ctx context.Context, value T, size int) {
	q.mu.Lock()
	q.values, q.bytes = append(q.values, value), q.bytes+size+entryOverhead
	first, full := len(q.values) == 1, q.bytes >= queueBytes
	q.mu.Unlock()
	if first {
		notify(q.ready)
	}
	if full {
		notify(q.full)
		select {
		case <-q.taken:
		case <-ctx.Done():
		}
	}
}

// take returns all the values, which may be none.
func (q *queue[T]) take() (values []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes >= queueBytes {
		notify(q.taken)
	}
	values, q.values, q.bytes = q.values, nil, 0
	return values
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
