package engine

// This file lets a waiting reader copy the start of a large message while the rest is
// still on its way, so that little is left to copy when the last packet arrives.

// earlyCopyStep is the least that is worth interrupting a reader's polling for.
const earlyCopyStep = 32 << 10

// EarlyCopy is the part of one large message that a waiting reader has in its buffer
// already. It is only a copy, so it can be dropped at any time. The zero value is empty.
type EarlyCopy struct {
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

// claimEarlyCopy returns the end of a step that starts at from, and keeps any other from repeating it.
func (r *receiver) claimEarlyCopy(from position) position {
	r.copiedEarly = min(r.received, from+LargeMessage)
	return r.copiedEarly
}

// WorthCopyingEarly reports whether the reader that called Expect should break off its
// polling, and call CopyEarly.
func (e *Engine) WorthCopyingEarly() bool {
	s := e.lastHeard
	if e.direct.room <= LargeMessage || s == nil {
		return false
	}
	start, ok := s.arriving(e.direct.room - 1)
	return ok && s.in.received-max(start, s.in.copiedEarly) >= earlyCopyStep
}

// CopyEarly copies to buf a step of what has come of a large message, and adds it to p.
// Every call with p must have the same buf. No byte is copied early twice, so readers
// who leave with other messages waste at most one copy between them.
func (e *Engine) CopyEarly(p *EarlyCopy, buf []byte) {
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
	from := max(start, r.copiedEarly)
	if p.session != s || p.start != start || p.copied.end != from {
		// It is another message, or another reader has taken a step of this one.
		p.session, p.start, p.copied = s, start, span{from, from}
	}
	p.copied.end = r.claimEarlyCopy(from)
	if from == r.copiedEarly {
		return
	}
	if p.dirtyTo == 0 || int(from-start) < p.dirtyFrom {
		p.dirtyFrom = int(from - start)
	}
	p.dirtyTo = max(p.dirtyTo, int(r.copiedEarly-start))
	r.buffer.read(from, buf[from-start:r.copiedEarly-start])
}

// Erase zeroes what early copies have left in buf beyond its first used bytes. It may overlap
// calls on the engine.
func (p *EarlyCopy) Erase(buf []byte, used int) {
	if used < p.dirtyTo {
		clear(buf[max(used, p.dirtyFrom):p.dirtyTo])
	}
}

// Apply returns d, with a note of the part that p holds, which CopyTo then skips.
func (p *EarlyCopy) Apply(d Delivery) Delivery {
	if p.session == d.Session && p.start == d.start {
		d.copiedEarly = p.copied
	}
	return d
}
