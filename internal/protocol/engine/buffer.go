package engine

import (
	"sync"

	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// pageSize trades the waste per busy peer against the number of pieces that
	// a copy is cut into.
	pageSize = 16 << 10
	// sparePages is what an engine keeps for itself: a window each way. The rest
	// goes where the garbage collector can take it.
	sparePages = 2 * maxWindow / pageSize
)

type page struct {
	bytes *[pageSize]byte
	// holders counts the buffer and the Loans that point into the page.
	holders int
}

var sharedPages = sync.Pool{New: func() any { return &page{bytes: new([pageSize]byte)} }}

// pagePool hands out the page that was used last, which is likely still cached.
type pagePool struct{ spare []*page }

func (p *pagePool) get() *page {
	var got *page
	if last := len(p.spare) - 1; last >= 0 {
		got, p.spare[last], p.spare = p.spare[last], nil, p.spare[:last]
	} else {
		got, _ = sharedPages.Get().(*page)
	}
	got.holders = 1
	return got
}

func (p *pagePool) release(held *page) {
	switch held.holders--; {
	case held.holders > 0:
	case len(p.spare) < sparePages:
		p.spare = append(p.spare, held)
	default:
		sharedPages.Put(held)
	}
}

func (p *pagePool) trim() {
	for _, spare := range p.spare {
		sharedPages.Put(spare)
	}
	p.spare = nil
}

// buffer holds part of a direction's ordered bytes, addressed by position. It
// has pages only where bytes were written, and none while it is empty.
type buffer struct {
	pool  *pagePool
	pages queue[*page]
	// base is the position of the first page's first byte.
	base position
}

// page returns the slot of the page that holds at, and at's offset in it.
func (b *buffer) page(at position) (slot **page, offset int) {
	distance := uint(at - b.base)
	index := int(distance / pageSize)
	for b.pages.len() <= index {
		b.pages.push(nil)
	}
	return b.pages.at(index), int(distance % pageSize)
}

// room returns the rest of the page from at on, for writing.
func (b *buffer) room(at position) []byte {
	slot, offset := b.page(at)
	if *slot == nil {
		*slot = b.pool.get()
	}
	return (*slot).bytes[offset:]
}

// view returns the rest of the page from at on. The byte at at must be there.
func (b *buffer) view(at position) []byte {
	distance := uint(at - b.base)
	return (*b.pages.at(int(distance / pageSize))).bytes[distance%pageSize:]
}

func (b *buffer) write(at position, src []byte) {
	for len(src) > 0 {
		n := copy(b.room(at), src)
		at, src = at+position(n), src[n:]
	}
}

func (b *buffer) read(at position, dst []byte) {
	for len(dst) > 0 {
		n := copy(dst, b.view(at))
		at, dst = at+position(n), dst[n:]
	}
}

// record parses the record at the start of s, which must not be empty.
func (b *buffer) record(s span) (r wire.Record, size int, err error) {
	available := min(s.size(), wire.MaxRecordSize)
	if view := b.view(s.start); len(view) >= available {
		return wire.ParseRecord(view[:available])
	}
	var joined [wire.MaxRecordSize]byte
	b.read(s.start, joined[:available])
	return wire.ParseRecord(joined[:available])
}

// keep frees the pages before live, the span that holds all bytes still needed.
func (b *buffer) keep(live span) {
	empty := live.start == live.end
	for b.pages.len() > 0 && (empty || b.base+pageSize <= live.start) {
		if p := b.pages.pop(); p != nil {
			b.pool.release(p)
		}
		b.base += pageSize
	}
	if b.pages.len() == 0 {
		b.base = live.start
	}
}

// cut is like keep, but frees the pages after live too.
func (b *buffer) cut(live span) {
	for i := int((live.end - b.base + pageSize - 1) / pageSize); i < b.pages.len(); i++ {
		if slot := b.pages.at(i); *slot != nil {
			b.pool.release(*slot)
			*slot = nil
		}
	}
	b.keep(live)
}
