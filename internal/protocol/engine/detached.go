package engine

// This file lets a reader copy a large message out without holding up the engine.

// DetachedMessage is a received message that the engine no longer touches. The zero value
// is ready for Detach, and so is one that has been through Recycle.
type DetachedMessage struct {
	pages        []*page
	offset, size int
	// The reader has the bytes from skipFrom to skipTo.
	skipFrom, skipTo int
}

// Detach completes the Delivery of a message by moving it to p.
func (e *Engine) Detach(d Delivery, p *DetachedMessage) {
	b := &d.Session.in.buffer
	_, p.offset = b.page(d.start)
	p.size, p.skipFrom, p.skipTo = d.Size, 0, 0
	if d.copiedEarly.size() > 0 {
		p.skipFrom, p.skipTo = int(d.copiedEarly.start-d.start), int(d.copiedEarly.end-d.start)
	}
	for at := -p.offset; at < d.Size; at += pageSize {
		slot, _ := b.page(d.start + position(at))
		(*slot).holders++
		p.pages = append(p.pages, *slot)
	}
	e.complete(d)
}

// CopyTo fills the start of buf. It alone may overlap calls on the engine.
func (p *DetachedMessage) CopyTo(buf []byte) {
	p.copyPart(buf, 0, p.skipFrom)
	p.copyPart(buf, p.skipTo, p.size)
}

func (p *DetachedMessage) copyPart(buf []byte, from, to int) {
	for from < to {
		at := p.offset + from
		from += copy(buf[from:to], p.pages[at/pageSize].bytes[at%pageSize:])
	}
}

// Recycle takes back a DetachedMessage's memory.
func (e *Engine) Recycle(p *DetachedMessage) {
	for _, page := range p.pages {
		e.pages.release(page)
	}
	clear(p.pages)
	p.pages = p.pages[:0]
}
