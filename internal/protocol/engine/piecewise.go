package engine

import "github.com/srcp/srcp/internal/protocol/wire"

// This file sends a message for whose copy there is no memory. The caller waits with it, and
// it joins the queue a piece at a time. It counts as sent only with its last piece.

// BeginPieces may follow ErrNoMemory, and reports whether it has begun the message. It does so
// only for a peer that keeps up. QueuePiece must then be called until it is done, or
// AbandonPieces. Meanwhile the session is full.
func (s *Session) BeginPieces(size int) bool {
	o := &s.out
	if size < allowance || o.queued() >= allowance || o.backlogged() || o.unfilled != filled || o.missing > 0 {
		return false
	}
	s.enqueue(wire.MessageRecord(size), nil)
	o.missing, o.room = size, nil
	s.release()
	return true
}

// QueuePiece queues the start of what is left of the message, and returns its size. If that
// is zero, there is no room until the session's Writers signal. Transmit must follow.
// The session must not have been closed or Stopped.
func (s *Session) QueuePiece(rest []byte) int {
	o := &s.out
	size := min(len(rest), LargeMessage)
	if o.queued() >= sendQueue {
		return 0
	}
	if s.engine.memory.sending >= s.threshold() {
		if room := s.flowingRoom(); room >= min(size, creditStep) {
			size = min(size, room)
			s.charge(flowing, size)
		} else if size = min(size, allowance-o.queued()); size < min(len(rest), creditStep) {
			s.awaitMemory()
			s.Hurry()
			return 0
		}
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
	o := &s.out
	s.noteUnacknowledged()
	o.buffer.write(o.end, piece)
	o.end += position(len(piece))
	s.engine.memory.sending += len(piece)
	s.release()
	if o.missing -= len(piece); o.missing == 0 {
		s.count()
		s.progress()
	}
}
