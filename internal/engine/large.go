package engine

import (
	"math"

	"github.com/srcp/srcp/internal/wire"
)

// LargeMessage is the size beyond which a message is copied in and out in a way
// that lets other calls run meanwhile. A step of this size takes some 10 µs, and
// is still in the processor's cache when it is sent.
const LargeMessage = 128 << 10

// filled stands for sender.unfilled while every queued byte is in the buffer.
const filled position = math.MaxInt64

// Filling is a message that has its place in the queue, but not yet all its bytes.
type Filling struct {
	session *Session
	rest    []byte
}

// Begin is like Queue, but leaves the copying to Fill. Any other call may come
// between. The message is committed: Fill must be called until it is done.
// Meanwhile the session is full for a second Begin.
func (s *Session) Begin(msg []byte) (Filling, error) {
	o := &s.out
	switch err := s.refusal(len(msg)); {
	case err != nil:
		return Filling{}, err
	case len(msg) == 0:
		return Filling{}, s.Queue(msg)
	case o.unfilled != filled:
		return Filling{}, ErrFull
	}
	s.count()
	s.enqueue(wire.MessageRecord(len(msg)), nil)
	o.unfilled, o.room = o.end, nil
	o.end += position(len(msg))
	s.engine.memory.sending += len(msg)
	return Filling{s, msg}, nil
}

// Fill copies the next step, which Submit then has sent. It reports whether that
// was the last, or the session has stopped.
func (f *Filling) Fill() (done bool) {
	if len(f.rest) == 0 || f.session.Stopped() {
		return true
	}
	o, step := &f.session.out, f.rest[:min(len(f.rest), LargeMessage)]
	o.buffer.write(o.unfilled, step)
	o.unfilled += position(len(step))
	if f.rest = f.rest[len(step):]; len(f.rest) == 0 {
		o.unfilled = filled
		f.session.progress()
	}
	return len(f.rest) == 0
}

// Parcel is a received message that the engine no longer touches. The zero value
// is ready for Detach, and so is one that has been through Recycle.
type Parcel struct {
	pages        []*page
	offset, size int
}

// Detach completes the Delivery of a message by moving it to p.
func (e *Engine) Detach(d Delivery, p *Parcel) {
	b := &d.Session.in.buffer
	_, p.offset = b.page(d.start)
	p.size = d.Size
	for at := -p.offset; at < d.Size; at += pageSize {
		slot, _ := b.page(d.start + position(at))
		(*slot).holders++
		p.pages = append(p.pages, *slot)
	}
	e.complete(d)
}

// CopyTo fills the start of buf. It alone may overlap calls on the engine.
func (p *Parcel) CopyTo(buf []byte) {
	buf, offset := buf[:p.size], p.offset
	for _, page := range p.pages {
		buf, offset = buf[copy(buf, page.bytes[offset:]):], 0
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
