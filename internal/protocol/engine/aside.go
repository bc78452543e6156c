package engine

import (
	"math"
	"net/netip"
	"slices"
)

// This file takes a peer out of the inbox for a while, so that it holds up no other.

// oversized is a peer's next message, once it has been too long for a reader.
type oversized struct {
	// session is set while the message is set aside.
	session *Session
	// last and start identify the message that told is about. They stay set when it is
	// recalled, in case it is set aside again.
	last  *Session
	start position
	told  roomRange
}

// roomRange spans the sizes of buffer whose readers have been told of a message. A reader
// with a size outside the range is told again, which serves a program that grows its buffer by steps.
// The range only widens, so the same buffer is never told twice.
type roomRange struct{ least, most int }

func (r roomRange) has(room int) bool { return r.least <= room && room <= r.most }

// setAside is the peers with an oversized message, oldest first.
type setAside struct {
	peers []*peer
	// told lies within all their ranges, so a reader whose size is in it needs no recall.
	told roomRange
}

// PeekWithin is Peek for a reader with room bytes. If the Delivery's Size is more,
// SetAside must follow instead of Take.
func (e *Engine) PeekWithin(room int) (d Delivery, ok bool) {
	if a := &e.aside; len(a.peers) > 0 && !a.told.has(room) {
		e.recall(room)
	}
	return e.Peek()
}

// recall puts first in the inbox a message that fits room, or that no reader of that size has
// been told about.
func (e *Engine) recall(room int) {
	told := roomRange{0, math.MaxInt}
	// The newest first, since the reader is likely to have come back for that.
	for _, p := range slices.Backward(e.aside.peers) {
		o := p.oversized.told
		if !o.has(room) {
			e.removeAside(p)
			e.inbox.pushFront(p)
			return
		}
		told = roomRange{max(told.least, o.least), min(told.most, o.most)}
	}
	e.aside.told = told
}

// SetAside keeps a message until a reader has more room, or Discard. Its peer's later
// messages wait behind it, and other peers' do not.
func (e *Engine) SetAside(now Time, d Delivery, room int) {
	p, a := e.inbox.pop(), &e.aside
	o := &p.oversized
	if o.last != d.Session || o.start != d.start {
		o.last, o.start, o.told = d.Session, d.start, roomRange{room, room}
	}
	o.session, o.told = d.Session, roomRange{min(o.told.least, room), max(o.told.most, room)}
	a.peers, a.told = append(a.peers, p), roomRange{max(a.told.least, o.told.least), min(a.told.most, o.told.most)}
	e.readCursor = readCursor{}
	// Even a session that has ended keeps its place for such a message.
	if len(a.peers) > max(1, e.config.MaxPeers/2) {
		a.peers[0].oversized.session.evict(now, "a message was too long for the receiver's buffer, and such messages filled half of its Config.MaxPeers")
	}
}

// Discard drops the peer's message that was set aside, and reports whether there was one.
func (e *Engine) Discard(from netip.AddrPort) bool {
	p := e.peerAt(from)
	return p != nil && p.discard()
}

func (p *peer) discard() bool {
	s := p.oversized.session
	if s == nil {
		return false
	}
	start, size, _ := s.in.head()
	s.in.countTaken()
	s.consume(start + position(size))
	s.retireIfDone()
	return true
}

func (e *Engine) removeAside(p *peer) {
	i := slices.Index(e.aside.peers, p)
	e.aside.peers, p.oversized.session = slices.Delete(e.aside.peers, i, i+1), nil
}

// reinstate follows the end of a message that was set aside.
func (e *Engine) reinstate(p *peer) {
	e.removeAside(p)
	p.oversized = oversized{}
	e.inbox.push(p)
	raise(e.Readers)
}

// Pause holds back the session's Deliveries, and so its successors', until Resume.
func (s *Session) Pause() { s.peer.paused, s.engine.readCursor = s, readCursor{} }

// Resume undoes Pause.
func (s *Session) Resume() {
	if p := s.peer; p.paused == s {
		p.paused = nil
		if next := p.next(); next != nil {
			next.deliverable()
		}
	}
}
