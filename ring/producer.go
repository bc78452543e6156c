package ring

import "golang.org/x/sys/cpu"

// needWakeup is XDP_RING_NEED_WAKEUP.
const needWakeup = 1 << 0

// Producer is the writing side of a ring, for one goroutine at a time.
type Producer[T any] struct {
	shared[T]
	next      uint32 // index of the next entry to write
	published uint32 // what we last stored; the shared copy may have been overwritten
	limit     uint32 // next may reach this before the consumer's index is read again
	_         cpu.CacheLinePad
}

// NewProducer returns the writing side of the ring in mem, starting at the
// producer index found there. T must consist of fixed-size numbers, arrays and
// structs. The memory must stay mapped for as long as the Producer is used.
func NewProducer[T any](mem []byte, layout Layout) (*Producer[T], error) {
	s, err := newShared[T](mem, layout)
	if err != nil {
		return nil, err
	}
	start := s.producer.Load() // any value is safe, since every access is masked
	return &Producer[T]{shared: s, next: start, published: start, limit: start}, nil
}

// Full reports whether the ring has no room. Once it has said false, the next
// Push succeeds.
func (p *Producer[T]) Full() bool {
	if p.next == p.limit {
		p.limit = p.next + p.size - p.unconsumedBefore(p.next)
	}
	return p.next == p.limit
}

// Push appends an entry, or reports false if the ring is full. The consumer
// does not see it until [Producer.Publish].
func (p *Producer[T]) Push(entry T) bool {
	if p.Full() {
		return false
	}
	p.entries[p.next&(p.size-1)] = entry
	p.next++
	return true
}

// Publish hands every pushed entry to the consumer.
func (p *Producer[T]) Publish() {
	if p.published == p.next {
		return
	}
	p.published = p.next
	// Release: the entries are written before the index that covers them.
	// Pairs with smp_load_acquire in the kernel's __xskq_cons_peek.
	p.producer.Store(p.next)
}

// Backlog returns how many published entries the consumer has yet to release.
func (p *Producer[T]) Backlog() int {
	return int(p.unconsumedBefore(p.published))
}

// NeedsWakeup reports whether the consumer has set bit 0 of the flags, to say
// that it will not look at the ring until it is woken. Call it after Publish.
func (p *Producer[T]) NeedsWakeup() bool {
	// Go's atomics are sequentially consistent, so this load cannot overtake
	// Publish's store: a consumer that sets the flag and then looks once more
	// misses nothing. The kernel sets it in xsk_set_tx_need_wakeup and
	// xsk_set_rx_need_wakeup.
	return p.flags.Load()&needWakeup != 0
}

// unconsumedBefore counts the entries from the consumer's index up to end.
// An impossible index counts as a full ring.
func (p *Producer[T]) unconsumedBefore(end uint32) uint32 {
	// Acquire: the consumer has read an entry before we overwrite it.
	// Pairs with smp_store_release in the kernel's __xskq_cons_release.
	return min(end-p.consumer.Load(), p.size)
}
