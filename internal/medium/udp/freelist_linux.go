package udp

import "sync"

// freeList shares large buffers among all sockets, so that an idle one has none.
// Unlike a sync.Pool it keeps them through garbage collections, which a spinning
// receiver would otherwise pay for in latency.
type freeList[T any] struct {
	mu    sync.Mutex
	items []*T
}

// get returns nil if the list is empty.
func (l *freeList[T]) get() (item *T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last := len(l.items) - 1; last >= 0 {
		item, l.items = l.items[last], l.items[:last]
	}
	return item
}

func (l *freeList[T]) put(item *T) {
	// Enough for as many sockets as are likely to be in a call at one moment.
	const keep = 16
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.items) < keep {
		l.items = append(l.items, item)
	}
}
