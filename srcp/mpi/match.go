package mpi

// index keeps a queue for each pattern, so that matching takes constant time however many
// messages or receives wait. Each queue is a ring, and the map holds its oldest entry.
type index[T any] map[pattern]*entry[T]

type entry[T any] struct {
	key        pattern
	item       *T
	prev, next *entry[T]
}

func (x index[T]) push(e *entry[T], key pattern, item *T) {
	e.key, e.item = key, item
	if oldest := x[key]; oldest != nil {
		e.prev, e.next = oldest.prev, oldest
		e.prev.next, e.next.prev = e, e
	} else {
		e.prev, e.next, x[key] = e, e, e
	}
}

func (x index[T]) oldest(key pattern) *T {
	if e := x[key]; e != nil {
		return e.item
	}
	return nil
}

func (x index[T]) remove(e *entry[T]) {
	if e.next == e {
		delete(x, e.key)
	} else if e.prev.next, e.next.prev = e.next, e.prev; x[e.key] == e {
		x[e.key] = e.next
	}
	*e = entry[T]{}
}

// variants returns the patterns of all receives that a message fits.
func (p pattern) variants() [4]pattern {
	return [...]pattern{p, {p.space, AnySource, p.tag}, {p.space, p.source, AnyTag}, {p.space, AnySource, AnyTag}}
}

// arrival is a message or an offer.
type arrival struct {
	envelope
	from    *peer
	payload []byte
	offered bool
	offer   int64
	entries *[4]entry[arrival]
}

// matcher pairs arrivals with receives, each in the order in which they came.
type matcher struct {
	unexpected index[arrival]
	posted     index[Request]
	posts      uint64
}

func (m *matcher) post(r *Request) {
	m.posts++
	r.order = m.posts
	m.posted.push(&r.entry, r.pattern, r)
}

// takeReceive returns the earliest receive that fits a message, or nil.
func (m *matcher) takeReceive(message pattern) (earliest *Request) {
	for _, key := range message.variants() {
		if r := m.posted.oldest(key); r != nil && (earliest == nil || r.order < earliest.order) {
			if earliest = r; len(m.posted) == 1 {
				break
			}
		}
	}
	if earliest != nil {
		m.posted.remove(&earliest.entry)
	}
	return earliest
}

func (m *matcher) keep(a arrival) {
	a.entries = new([4]entry[arrival])
	for i, key := range a.variants() {
		m.unexpected.push(&a.entries[i], key, &a)
	}
}

// takeArrival returns the earliest arrival that fits a receive, or nil.
func (m *matcher) takeArrival(receive pattern) *arrival {
	a := m.unexpected.oldest(receive)
	if a != nil {
		for i := range a.entries {
			m.unexpected.remove(&a.entries[i])
		}
	}
	return a
}
