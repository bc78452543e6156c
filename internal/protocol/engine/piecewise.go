package engine

import "github.com/srcp/srcp/internal/protocol/wire"

// This file sends a message for whose copy there is no memory. The caller waits with it, and
// it joins the queue a piece at a time. It counts as sent only with its last piece.

// BeginPieces may follow ErrNoMemory, and reports whether it has begun the message. It does so
// only for a peer that keeps up. QueuePiece must then be called until it is done, or
// AbandonPieces. Meanwhile the session is full.
func (s *Session) BeginPieces(size int) bool {
	if !s.out.mayBeginPieces(size) {
		return false
	}
	s.enqueue(wire.MessageRecord(size), nil)
	s.out.expectPieces(size)
	s.release()
	return true
}

// QueuePiece queues the start of what is left of the message, and returns its size. If that
// is zero, there is no room until the session's Writers signal. Transmit must follow.
// The session must not have been closed or Stopped.
func (s *Session) QueuePiece(rest []byte) int {
	if s.out.queued() >= sendQueue {
		return 0
	}
	size, ok := s.out.admitPiece(len(rest), s.path.congestion.window)
	if !ok {
		s.engine.memory.block(s)
		s.Hurry()
		return 0
	}
	s.appendPiece(rest[:size])
	return size
}

// AbandonPieces is for a caller that can wait no longer. It queues all the rest if that
// overdraws memory by no more than one message may. Otherwise it reports false, and fails
// the session, since the peer has the start of the message.
func (s *Session) AbandonPieces(now Time, rest []byte) (queued bool) {
	e := s.engine
	if !s.Stopped() && e.memory.sending+len(rest) <= e.memory.sendLimit+e.config.MaxMessage {
		s.appendPiece(rest)
		return true
	}
	s.AbortAndReport(now, "a send was given up in mid-message, and the sender's Config.MaxMemory had no room for the rest")
	return false
}

func (s *Session) appendPiece(piece []byte) {
	s.engine.listUnacknowledged(s)
	last := s.out.appendPiece(piece)
	if s.release(); last {
		s.progress()
	}
}

func (o *sender) mayBeginPieces(size int) bool {
	return size >= initialCredit && o.queued() < initialCredit && !o.backlogged() && !o.filling() && o.missing == 0
}

func (o *sender) expectPieces(size int) { o.missing, o.room = size, nil }

// admitPiece returns how many of the rest bytes may be queued, as they then must be.
func (o *sender) admitPiece(rest, congestionWindow int) (size int, ok bool) {
	size = min(rest, LargeMessage)
	if o.memory.sending < o.threshold() {
		return size, true
	}
	if room := o.flowingRoom(congestionWindow); room >= min(size, creditStep) {
		size = min(size, room)
		o.charge(flowing, size)
		return size, true
	}
	size = min(size, initialCredit-o.queued())
	return size, size >= min(rest, creditStep)
}

// appendPiece reports whether the piece completes the message.
func (o *sender) appendPiece(piece []byte) (last bool) {
	o.buffer.write(o.end, piece)
	o.extend(len(piece))
	if o.missing -= len(piece); o.missing == 0 {
		o.countMessage()
	}
	return o.missing == 0
}
