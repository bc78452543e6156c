package engine

import (
	"cmp"
	"math"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// LargeMessage is the size beyond which a message is copied in and out in a way
// that lets other calls run meanwhile. A step of this size takes some 10 µs, and
// is still in the processor's cache when it is sent.
const LargeMessage = 128 << 10

// filled stands for sender.unfilled while every queued byte is in the buffer.
const filled position = math.MaxInt64

// Begin is like Queue for a message of size bytes, not zero, but leaves those to Fill.
// Any other call may come between. The message is committed: Fill must be called until it
// is done. Meanwhile the session is full for a second Begin.
func (s *Session) Begin(size int) error {
	o := &s.out
	if o.filling() {
		return cmp.Or(o.refusal(size, s.engine.config.MaxMessage), ErrFull)
	} else if err := s.makeRoom(size); err != nil {
		return err
	}
	o.countMessage()
	s.enqueue(wire.MessageRecord(size), nil)
	o.leaveUnfilled(size)
	return nil
}

// Fill takes a step with the message that Begin was for, and returns what to pass next
// time. That is nothing after the last step, or if the session has stopped. Transmit must
// follow each step, for the sake of timers and other sessions, and Submit the last. The
// engine keeps no pointer to the message.
//
// A step sends what it can straight from the message, and flushes. If that was a whole
// batch it copies nothing, and returns its argument. Otherwise it copies some of what is
// not acknowledged by then, which on a fast path is only the last few batches.
func (s *Session) Fill(now Time, uncopied []byte) (rest []byte) {
	full := !s.Stopped() && s.sendInPlace(now, uncopied)
	switch {
	case s.Stopped():
		return nil
	case full:
		return uncopied
	}
	if rest = s.out.copyStep(uncopied); len(rest) == 0 {
		s.progress()
	}
	return rest
}

// sendInPlace reports whether it sent a full batch.
func (s *Session) sendInPlace(now Time, uncopied []byte) (full bool) {
	e := s.engine
	e.applyDeferredAck()
	full = s.transmit(now, uncopied)
	if s.touch(); e.unflushed {
		e.flush(now)
	}
	return full
}

func (o *sender) filling() bool { return o.unfilled != filled }

// leaveUnfilled queues size bytes that are not in the buffer yet.
func (o *sender) leaveUnfilled(size int) {
	o.unfilled, o.room = o.end, nil
	o.extend(size)
}

// copyStep copies up to LargeMessage of those bytes, skipping any that are acknowledged.
func (o *sender) copyStep(uncopied []byte) (rest []byte) {
	delivered := int(min(max(0, o.acked-o.unfilled), position(len(uncopied))))
	end := min(delivered+LargeMessage, len(uncopied))
	o.buffer.write(o.unfilled+position(delivered), uncopied[delivered:end])
	if o.unfilled += position(end); end == len(uncopied) {
		o.unfilled = filled
	}
	return uncopied[end:]
}
