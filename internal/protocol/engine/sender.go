package engine

import (
	"fmt"
	"slices"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// sendQueue is how much a session takes before Queue reports ErrFull, apart from
// the message that crosses the line.
const sendQueue = maxWindow

// sender is a session's outgoing ordered bytes:
//
//	acknowledged │ in flight │ not yet sent │
//	           acked        next           end
type sender struct {
	buffer           buffer
	acked, next, end position
	// submitted is where end stood at the last Submit.
	submitted position
	// room is the rest of the page from end on, if a short message may simply go there.
	room []byte
	// unfilled is the first byte that Fill has yet to supply. Both next and acked
	// may be beyond it.
	unfilled position
	// missing is what QueuePiece has yet to add of a message.
	missing int
	charges charges
	// abandoned is where acked stood when the session stopped.
	abandoned position
	// limit is the end of the peer's credit. After a Yield, only acknowledgements
	// of packet yielded or later may raise it.
	limit   position
	yielded number
	// lost is what must be sent again, oldest first.
	lost queue[span]

	messages, confirmed int64
	maxMessage          int
	// ended and receipted are set once those records are queued.
	ended, receipted bool

	// heldUntil is when the bytes that do not fill a train will be sent anyway.
	heldUntil Time
	// retryAt is when the pacer, or a Network with no room, allows another try.
	retryAt Time
	// jammed is set if it was the Network.
	jammed bool
	// hurry asks for an acknowledgement of the queue's last packet.
	hurry bool
	// unasked counts the bytes sent since a packet asked for an acknowledgement.
	unasked int
	stall   stall
	// index is the session's place in Engine.unacknowledged.
	index int
}

func (o *sender) queued() int { return int(o.end - o.acked) }

// view returns some of the bytes from at on. Those from unfilled on are in uncopied.
func (o *sender) view(at position, uncopied []byte) []byte {
	if at >= o.unfilled {
		return uncopied[at-o.unfilled:]
	}
	view := o.buffer.view(at)
	return view[:min(position(len(view)), o.unfilled-at)]
}

// Queue adds a copy of msg, or nothing if it returns an error. Submit must
// follow one or more of these. The session must not have been closed or Stopped.
func (s *Session) Queue(msg []byte) error {
	err := s.makeRoom(len(msg))
	if err == nil {
		s.count()
		s.enqueue(wire.MessageRecord(len(msg)), msg)
	}
	return err
}

func (s *Session) count() {
	s.out.messages++
	s.counters.MessagesSent++
}

// makeRoom returns nil if the message may be queued, as it then must be.
func (s *Session) makeRoom(size int) error {
	err := s.refusal(size)
	if err == nil && !s.admit(size) {
		s.awaitMemory()
		return ErrNoMemory
	}
	return err
}

// refusal returns nil if only memory could keep a message from being queued.
func (s *Session) refusal(size int) error {
	o, e := &s.out, s.engine
	switch {
	case size > e.config.MaxMessage:
		return tooLarge(size, "this endpoint's", e.config.MaxMessage)
	case size > o.maxMessage:
		return tooLarge(size, "the peer's", o.maxMessage)
	case o.ended:
		return ErrEnded
	case o.queued() >= sendQueue, o.missing > 0:
		return ErrFull
	}
	return nil
}

func tooLarge(size int, whose string, limit int) error {
	return fmt.Errorf("%w: %d bytes, and %s Config.MaxMessage is %d", ErrTooLarge, size, whose, limit)
}

// End queues the end of the stream.
func (s *Session) End() { s.mark(wire.RecordEnd, &s.out.ended) }

// SendReceipt tells the peer that its whole stream has been dealt with.
func (s *Session) SendReceipt() { s.mark(wire.RecordReceipt, &s.out.receipted) }

func (s *Session) mark(r wire.Record, done *bool) {
	if !*done && s.state < stateClosing {
		*done = true
		s.enqueue(r, nil)
		s.release()
	}
}

// noteUnacknowledged comes before bytes are queued.
func (s *Session) noteUnacknowledged() {
	if o, e := &s.out, s.engine; o.queued() == 0 {
		o.index, e.unacknowledged = len(e.unacknowledged), append(e.unacknowledged, s)
	}
}

func (s *Session) enqueue(r wire.Record, msg []byte) {
	o, e := &s.out, s.engine
	s.noteUnacknowledged()
	size := len(msg)
	o.room = nil
	if room := o.buffer.room(o.end); len(room) >= wire.MaxRecordSize+size {
		size = len(append(r.Append(room[:0]), msg...))
		if s.state == stateOpen && !o.ended && min(o.maxMessage, e.config.MaxMessage) >= wire.MaxShortMessage {
			o.room = room[size:]
		}
	} else {
		var encoded [wire.MaxRecordSize]byte
		prefix := r.Append(encoded[:0])
		o.buffer.write(o.end, prefix)
		o.buffer.write(o.end+position(len(prefix)), msg)
		size += len(prefix)
	}
	o.end += position(size)
	e.memory.sending += size
}

// dequeue frees the bytes below acked.
func (s *Session) dequeue(acked position) {
	o, e := &s.out, s.engine
	if acked == o.acked {
		return
	}
	s.refund(int(acked - o.acked))
	o.acked = acked
	o.buffer.keep(span{acked, o.end})
	if o.queued() == 0 {
		last := len(e.unacknowledged) - 1
		moved := e.unacknowledged[last]
		e.unacknowledged[o.index], moved.out.index = moved, o.index
		e.unacknowledged[last], e.unacknowledged = nil, e.unacknowledged[:last]
		o.hurry, o.room = false, nil
	}
	s.progress()
}

func (s *Session) dropQueue(now Time) {
	o := &s.out
	o.abandoned = min(o.abandoned, o.acked)
	s.dequeue(o.end)
	s.stopAwaitingMemory()
	o.next, o.unfilled, o.lost, o.buffer.pages = o.end, filled, queue[span]{}, queue[*page]{}
	o.stall.set(now, noObstacle, &s.counters)
}

// Sent reports whether every queued byte has been sent at least once.
func (s *Session) Sent() bool { return s.out.next >= s.out.end }

// Unsent reports whether some session may have bytes that are held, or that
// wait for an acknowledgement to make room. One that is being filled
// has its caller at hand.
func (e *Engine) Unsent() bool {
	// Among many sessions, looking costs more than a wrong yes.
	const few = 4
	return len(e.unacknowledged) > few || slices.ContainsFunc(e.unacknowledged, func(s *Session) bool {
		return s.out.next < s.out.end && s.out.unfilled == filled
	})
}
