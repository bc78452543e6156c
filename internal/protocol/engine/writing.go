package engine

import (
	"slices"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file is the calls that put records on a session's send queue, and take them off.

// Queue adds a copy of msg, or nothing if it returns an error. Submit must
// follow one or more of these. The session must not have been closed or Stopped.
func (s *Session) Queue(msg []byte) error {
	err := s.makeRoom(len(msg))
	if err == nil {
		s.out.countMessage()
		s.enqueue(wire.MessageRecord(len(msg)), msg)
	}
	return err
}

// makeRoom returns nil if the message may be queued, as it then must be.
func (s *Session) makeRoom(size int) error {
	err := s.out.refusal(size, s.engine.config.MaxMessage)
	if err == nil && !s.out.admit(size, s.path.congestion.window) {
		if s.engine.memory.block(s); s.path.rtt.lossless && s.out.unasked > 0 {
			s.Hurry()
		}
		return ErrNoMemory
	}
	return err
}

// End queues the end of the stream.
func (s *Session) End() { s.mark(wire.RecordEnd) }

// SendReceipt tells the peer that its whole stream has been dealt with.
func (s *Session) SendReceipt() { s.mark(wire.RecordReceipt) }

func (s *Session) mark(r wire.Record) {
	if s.state < stateClosing && s.out.claim(r) {
		s.enqueue(r, nil)
		s.release()
	}
}

// listUnacknowledged comes before bytes are queued on s.
func (e *Engine) listUnacknowledged(s *Session) {
	if s.out.queued() == 0 {
		s.unacknowledgedIndex, e.unacknowledged = len(e.unacknowledged), append(e.unacknowledged, s)
	}
}

func (e *Engine) unlistUnacknowledged(s *Session) {
	last := len(e.unacknowledged) - 1
	moved := e.unacknowledged[last]
	e.unacknowledged[s.unacknowledgedIndex], moved.unacknowledgedIndex = moved, s.unacknowledgedIndex
	e.unacknowledged[last], e.unacknowledged = nil, e.unacknowledged[:last]
}

func (s *Session) enqueue(r wire.Record, msg []byte) {
	s.engine.listUnacknowledged(s)
	s.out.append(r, msg, s.state == stateOpen)
}

// dequeue frees the bytes below acked.
func (s *Session) dequeue(acked position) {
	o, e := &s.out, s.engine
	if acked == o.acked {
		return
	}
	o.free(acked)
	if len(e.memory.blocked) > 0 {
		e.memory.wake(s)
	}
	if o.queued() == 0 {
		e.unlistUnacknowledged(s)
	}
	s.progress()
}

func (s *Session) dropQueue(now Time) {
	s.out.abandon()
	s.dequeue(s.out.end)
	s.engine.memory.unblock(s)
	s.out.stop(now, &s.counters)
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
		return s.out.next < s.out.end && !s.out.filling()
	})
}
