package engine

// queue is a FIFO that allocates only to grow. The zero value is empty.
type queue[T any] struct {
	slots      []T // a power of two long
	head, size int
}

func (q *queue[T]) len() int { return q.size }

// at returns the item i places from the front.
func (q *queue[T]) at(i int) *T { return &q.slots[(q.head+i)&(len(q.slots)-1)] }

func (q *queue[T]) push(item T) { *q.grow() = item }

func (q *queue[T]) pushFront(item T) {
	q.grow() // The free slot that this adds is as good as the one before the head.
	q.head = (q.head - 1) & (len(q.slots) - 1)
	*q.at(0) = item
}

// grow adds a zero item, to be filled in place.
func (q *queue[T]) grow() *T {
	if q.size == len(q.slots) {
		q.enlarge()
	}
	q.size++
	return q.at(q.size - 1)
}

func (q *queue[T]) enlarge() {
	slots := make([]T, max(2, 2*q.size))
	copy(slots[copy(slots, q.slots[q.head:]):], q.slots[:q.head])
	q.slots, q.head = slots, 0
}

func (q *queue[T]) pop() T {
	var zero T
	item := q.slots[q.head]
	q.slots[q.head] = zero
	q.head, q.size = (q.head+1)&(len(q.slots)-1), q.size-1
	return item
}

// drop is pop for count items that nobody needs.
func (q *queue[T]) drop(count int) {
	beforeWrap := min(count, len(q.slots)-q.head)
	clear(q.slots[q.head:][:beforeWrap])
	clear(q.slots[:count-beforeWrap])
	q.head, q.size = (q.head+count)&(len(q.slots)-1), q.size-count
}

// trim gives back the memory of an empty queue that once was long.
func (q *queue[T]) trim() {
	const harmless = 4
	if q.size == 0 && len(q.slots) > harmless {
		*q = queue[T]{}
	}
}
