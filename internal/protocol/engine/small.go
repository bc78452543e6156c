package engine

import (
	"net/netip"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file is the short way in and out for small messages: one in a burst has some
// 70 ns in all. Each function either does just what the general one would, or
// does nothing.

// appendShort queues as many of msgs as are short and fit the page of the last
// message. It returns their number. It can pass the limits on memory by that page.
func (o *sender) appendShort(msgs [][]byte) (count int) {
	if o.queued() >= sendQueue || !o.hasRoom(0) {
		return 0
	}
	room, used := o.room, 0
	for _, msg := range msgs {
		if len(msg) > wire.MaxShortMessage || used+len(msg) >= len(room) {
			break
		}
		room[used] = byte(wire.MessageRecord(len(msg)))
		used += 1 + copy(room[used+1:], msg)
		count++
	}
	o.room = room[used:]
	o.extend(used)
	o.messages += int64(count)
	return count
}

// Join is Lookup and Send in one, for a message that can join others that are held. If it
// reports false, it has done nothing.
func (e *Engine) Join(to netip.AddrPort, msg []byte) bool {
	s := e.lastSent
	if s == nil || s.addr.Remote != to || !s.mayJoin() || s.out.appendShort([][]byte{msg}) == 0 {
		return false
	}
	e.burst.untimed++
	return true
}

// submitUntimed is Submit for a caller that has not read the clock, when the messages
// can simply join others that are held.
func (s *Session) submitUntimed() bool {
	if !s.mayJoin() {
		return false
	}
	s.engine.burst.untimed++
	return true
}

func (s *Session) mayJoin() bool {
	o, b := &s.out, &s.engine.burst
	return b.untimed < b.untimedLimit && o.holding() && !o.batchIsReady()
}

// passSmall is passRecords for the short messages that are whole in the present page.
func (r *receiver) passSmall(maxMessage int) {
	if r.parsed == r.received || r.ended || maxMessage < wire.MaxShortMessage {
		return
	}
	view := r.buffer.view(r.parsed)
	view = view[:min(len(view), int(r.received-r.parsed))]
	var at, count int
	for ; at < len(view); count++ {
		size, short := wire.ShortMessageSize(view[at])
		if !short || at+1+size > len(view) {
			break
		}
		at += 1 + size
	}
	r.parsed += position(at)
	r.complete += int64(count)
}

// readCursor is the bytes that follow the last message taken, as far as they can be read
// without freeing a page or giving credit. Any other way of reading empties it.
type readCursor struct {
	session *Session
	bytes   []byte
}

// openReadCursor follows the taking of one of the session's messages.
func (e *Engine) openReadCursor(s *Session) {
	if s.state == stateOpen && len(s.peer.sessions) == 1 {
		e.readCursor = readCursor{s, s.in.plainBytes()}
	}
}

// plainBytes returns the next bytes of whole records, as far as reading them frees no page
// and no reservation, and calls for no new credit.
func (r *receiver) plainBytes() []byte {
	end := r.parsed
	if r.read < r.credit.reviewAt {
		end = min(end, r.credit.reviewAt)
	}
	if r.read >= end || r.credit.reserved.size() > 0 {
		return nil
	}
	view := r.buffer.view(r.read)
	return view[:min(len(view), int(end-r.read))]
}

// skipMessage takes a message, of size bytes with its record, from plainBytes.
func (r *receiver) skipMessage(size int) {
	r.read += position(size)
	r.taken++
}

// TakeShort is Peek and Take for a short message that follows another from the only
// peer that has any waiting. It returns no session if it did nothing.
func (e *Engine) TakeShort(buf []byte) (s *Session, size int) {
	rest := e.readCursor.bytes
	if len(rest) == 0 || e.inbox.len() != 1 {
		return nil, 0
	}
	// The last message is left to Take, which frees pages and reviews credit.
	size, short := wire.ShortMessageSize(rest[0])
	if !short || 1+size >= len(rest) || size > len(buf) {
		return nil, 0
	}
	s, e.readCursor.bytes = e.readCursor.session, rest[1+size:]
	s.in.skipMessage(1 + size)
	return s, copy(buf, rest[1:1+size])
}
