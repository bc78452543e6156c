package ring

import "golang.org/x/sys/cpu"

// Consumer is the reading side of a ring, for one goroutine at a time, except
// for [Consumer.Pending] and [Consumer.SetNeedsWakeup].
type Consumer[T any] struct {
	shared[T]
	next     uint32 // index of the next entry to read
	released uint32 // what we last stored; the shared copy may have been overwritten
	limit    uint32 // next may reach this before the producer's index is read again
	_        cpu.CacheLinePad
}

// NewConsumer returns the reading side of the ring in mem, starting at the
// consumer index found there. T must consist of fixed-size numbers, arrays and
// structs. The memory must stay mapped for as long as the Consumer is used.
func NewConsumer[T any](mem []byte, layout Layout) (*Consumer[T], error) {
	s, err := newShared[T](mem, layout)
	if err != nil {
		return nil, err
	}
	start := s.consumer.Load() // any value is safe, since every access is masked
	return &Consumer[T]{shared: s, next: start, released: start, limit: start}, nil
}

// Pop returns the next entry, or false if there is none. The entry is a copy,
// so the producer cannot change it once it has been validated. Its slot stays
// occupied until [Consumer.Release], and at most one ringful can be popped
// between two releases.
func (c *Consumer[T]) Pop() (entry T, ok bool) {
	if c.next == c.limit {
		// Acquire: the entries are read after the index that covers them.
		// Pairs with smp_store_release in the kernel's __xskq_prod_submit.
		claimed := c.producer.Load() - c.next
		if claimed == 0 {
			return entry, false
		}
		possible := c.size - (c.next - c.released)
		if possible == 0 {
			return entry, false
		}
		c.limit = c.next + min(claimed, possible)
	}
	entry = c.entries[c.next&(c.size-1)]
	c.next++
	return entry, true
}

// Release hands the slots of all popped entries back to the producer.
func (c *Consumer[T]) Release() {
	if c.released == c.next {
		return
	}
	c.released = c.next
	// Release: the entries are read before the producer may overwrite them.
	// Pairs with the load of the consumer in the kernel's xskq_prod_nb_free.
	c.consumer.Store(c.next)
}

// Pending reports whether the ring holds entries that have not been released.
// Any goroutine may call it at any time. It is a hint that Pop is worth calling.
func (c *Consumer[T]) Pending() bool {
	// No entry is read, so these loads need no ordering, only to be whole, like
	// those of the kernel's xskq_prod_is_empty. Reading the consumer first errs
	// towards true when both move in between.
	return c.consumer.Load() != c.producer.Load()
}

// SetNeedsWakeup writes the flags, for [Producer.NeedsWakeup]. To sleep, set it
// and then check [Consumer.Pending] once more. Any goroutine may call it. Do not
// use it on the kernel's rings, whose flags the kernel writes.
func (c *Consumer[T]) SetNeedsWakeup(needs bool) {
	var flags uint32
	if needs {
		flags = needWakeup
	}
	// Sequentially consistent: of this store and the producer's in Publish, at
	// least one is seen by the load that follows the other.
	c.flags.Store(flags)
}
