package engine

import "time"

// This file is the calls with which a stream's owner closes it, and decides how long to wait for delivery.

// CloseStream is Close for a stream's owner, who may exit once the Mark is Held.
func (s *Session) CloseStream() Mark {
	s.engine.applyDeferredAck()
	// Done implies the end, but it must wait for an acknowledgement, and the record need not.
	if s.out.queued() > 0 || !s.proven {
		s.End()
	}
	s.Close()
	return s.Mark()
}

// RepeatClose sends a spare copy of the status, for an owner who cannot wait for the reply.
func (s *Session) RepeatClose(now Time) {
	if s.state == stateClosing {
		s.sendClose(now, s.ending.status, s.ending.reason)
	}
}

// CloseRead gives up what the peer has sent and will send. The session carries on.
func (s *Session) CloseRead() {
	s.discardUnread()
	raise(s.Readers)
}

// Held reports whether the peer has all before the mark and the end of the stream,
// or never will.
func (m Mark) Held() bool { return m.Session.Ended() || m.Session.out.ended && m.Passed() }

// Abandoned reports whether the session stopped before all up to the mark was acknowledged.
func (m Mark) Abandoned() bool { return m.Session.out.abandoned < m.end }

// Unconfirmed is how many of the last messages the peer has not acknowledged.
func (s *Session) Unconfirmed() int { return s.out.unconfirmed() }

// Acknowledged is a count that grows by each byte that the peer takes.
func (s *Session) Acknowledged() int64 { return int64(s.out.acked) }

// Stalled is for how long the peer has taken none of the bytes that wait for it.
func (s *Session) Stalled(now Time) time.Duration { return s.out.stalledFor(now) }

// Silent reports whether the peer has left several packets in a row unanswered.
func (s *Session) Silent() bool { return max(s.life.unanswered, s.ending.tries) > stallPings }
