package engine

// This file is the way out for large messages. Their bytes are copied either while the
// rest is still on its way, or without holding up the engine.

// previewStep is the least that is worth interrupting a reader's polling for.
const previewStep = 32 << 10

// Preview is the part of one large message that a waiting reader has in its buffer
// already. It is only a copy, so it can be dropped at any time. The zero value is empty.
type Preview struct {
	session *Session
	// start is the message's first byte.
	start  position
	copied span
	// Any step, of this message or an earlier one, lies between these offsets in the buffer.
	dirtyFrom, dirtyTo int
}

// arriving reports whether a large message that fits in room bytes is next to be read,
// and is not yet whole. If so, start is its first byte.
func (s *Session) arriving(room int) (start position, ok bool) {
	r := &s.in
	if s.state != stateOpen || r.read < r.parsed || r.needed-r.parsed <= LargeMessage {
		return 0, false
	}
	_, prefix, _ := r.buffer.record(span{r.parsed, r.received})
	start = r.parsed + position(prefix)
	return start, r.needed-start <= position(room)
}

// previewStepFrom returns the end of a step that starts at from, and keeps any other from repeating it.
func (r *receiver) previewStepFrom(from position) position {
	r.previewed = min(r.received, from+LargeMessage)
	return r.previewed
}

// WorthPreviewing reports whether the reader that called Expect should break off its
// polling, and call Preview.
func (e *Engine) WorthPreviewing() bool {
	s := e.lastHeard
	if e.express.room <= LargeMessage || s == nil {
		return false
	}
	start, ok := s.arriving(e.express.room - 1)
	return ok && s.in.received-max(start, s.in.previewed) >= previewStep
}

// Preview copies to buf a step of what has come of a large message, and adds it to p.
// Every call with p must have the same buf. No byte is previewed twice, so readers
// who leave with other messages waste at most one copy between them.
func (e *Engine) Preview(p *Preview, buf []byte) {
	s := e.lastHeard
	if p.session != nil && p.session.state == stateOpen && p.session.in.parsed < p.start {
		// Of two messages that arrive together, changing to and fro would keep neither.
		s = p.session
	}
	if len(buf) <= LargeMessage || s == nil {
		return
	}
	start, ok := s.arriving(len(buf))
	if !ok {
		return
	}
	r := &s.in
	from := max(start, r.previewed)
	if p.session != s || p.start != start || p.copied.end != from {
		// It is another message, or another reader has taken a step of this one.
		p.session, p.start, p.copied = s, start, span{from, from}
	}
	p.copied.end = r.previewStepFrom(from)
	if from == r.previewed {
		return
	}
	if p.dirtyTo == 0 || int(from-start) < p.dirtyFrom {
		p.dirtyFrom = int(from - start)
	}
	p.dirtyTo = max(p.dirtyTo, int(r.previewed-start))
	r.buffer.read(from, buf[from-start:r.previewed-start])
}

// Erase zeroes what previews have left in buf beyond its first used bytes. It may overlap
// calls on the engine.
func (p *Preview) Erase(buf []byte, used int) {
	if used < p.dirtyTo {
		clear(buf[max(used, p.dirtyFrom):p.dirtyTo])
	}
}

// Spare returns d, with a note for Detach of what p holds of it.
func (p *Preview) Spare(d Delivery) Delivery {
	if p.session == d.Session && p.start == d.start {
		d.previewed = p.copied
	}
	return d
}

// Parcel is a received message that the engine no longer touches. The zero value
// is ready for Detach, and so is one that has been through Recycle.
type Parcel struct {
	pages        []*page
	offset, size int
	// The reader has the bytes from skipFrom to skipTo.
	skipFrom, skipTo int
}

// Detach completes the Delivery of a message by moving it to p.
func (e *Engine) Detach(d Delivery, p *Parcel) {
	b := &d.Session.in.buffer
	_, p.offset = b.page(d.start)
	p.size, p.skipFrom, p.skipTo = d.Size, 0, 0
	if d.previewed.size() > 0 {
		p.skipFrom, p.skipTo = int(d.previewed.start-d.start), int(d.previewed.end-d.start)
	}
	for at := -p.offset; at < d.Size; at += pageSize {
		slot, _ := b.page(d.start + position(at))
		(*slot).holders++
		p.pages = append(p.pages, *slot)
	}
	e.complete(d)
}

// CopyTo fills the start of buf. It alone may overlap calls on the engine.
func (p *Parcel) CopyTo(buf []byte) {
	p.copyPart(buf, 0, p.skipFrom)
	p.copyPart(buf, p.skipTo, p.size)
}

func (p *Parcel) copyPart(buf []byte, from, to int) {
	for from < to {
		at := p.offset + from
		from += copy(buf[from:to], p.pages[at/pageSize].bytes[at%pageSize:])
	}
}

// Recycle takes back a Parcel's memory.
func (e *Engine) Recycle(p *Parcel) {
	for _, page := range p.pages {
		e.pages.release(page)
	}
	clear(p.pages)
	p.pages = p.pages[:0]
}
