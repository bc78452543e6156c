package engine

import (
	"errors"

	"github.com/srcp/srcp/internal/protocol/printable"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// Close gives up whatever is unread, sends what is queued, and then ends the
// session.
func (s *Session) Close() {
	s.ending.drain()
	s.discardUnread()
	s.Hurry()
}

// Abort ends the session now and gives the peer the reason.
func (s *Session) Abort(now Time, reason string) {
	s.engine.applyDeferredAck()
	s.discardUnread()
	if s.state >= stateClosing {
		return
	}
	f := s.failure(ErrAborted, printable.Line(reason), s.out.confirmed)
	f.Local = true
	s.ending.fail(f, nil)
	s.startClosing(now, wire.StatusAborted, reason)
}

// AbortAndReport is an Abort that the application did not ask for, and must hear of.
func (s *Session) AbortAndReport(now Time, reason string) {
	if s.engine.applyDeferredAck(); !s.Stopped() {
		s.failAndClose(now, ErrAborted, reason, wire.StatusAborted, reason)
	}
}

// Close closes every session and refuses new ones.
func (e *Engine) Close() {
	e.applyDeferredAck()
	e.config.Listen = false
	for _, s := range e.all() {
		s.Close()
	}
}

// Abandon ends every session at once. Each peer is told once, and each session
// with messages unconfirmed leaves a Failure to report.
func (e *Engine) Abandon(now Time, reason string) {
	e.applyDeferredAck()
	for _, s := range e.all() {
		if s.state < stateClosing {
			if s.out.unconfirmed() > 0 {
				s.setFailure(s.failure(ErrAborted, reason, s.out.confirmed))
			}
			s.startClosing(now, wire.StatusAborted, reason)
		}
		if s.state == stateClosing {
			s.sendClose(now, s.ending.status, s.ending.reason)
			s.end(now)
		}
	}
}

// failAndClose is fail for a peer that must be told. Our application gets cause and detail, and
// the peer gets status and reason.
func (s *Session) failAndClose(now Time, cause error, detail string, status wire.Status, reason string) {
	s.setFailure(s.failure(cause, detail, s.out.confirmed))
	s.startClosing(now, status, reason)
}

func (s *Session) startClosing(now Time, status wire.Status, reason string) {
	if s.state == stateOpening {
		s.end(now)
		return
	}
	s.state, s.engine.lastSent = stateClosing, nil
	s.ending.start(now, status, reason)
	s.stopTraffic(now)
	s.touch()
}

func (s *Session) transmitClosing(now Time) {
	c := &s.ending
	switch {
	case now < c.retryAt:
	case c.exhausted(now):
		s.end(now)
	default:
		if c.tries > 0 {
			if at := s.retryTime(now, c.sentAt); at > now {
				c.deferRetry(at)
				return
			}
		}
		s.sendClose(now, c.status, c.reason)
		c.sent(now, &s.path.rtt)
	}
}

func (s *Session) sendClose(now Time, status wire.Status, reason string) {
	c := wire.Close{Status: status, Taken: wire.Low(s.engine.config.Origin + s.in.delivered()), Reason: []byte(reason)}
	s.sendOnKernelLane(now, wire.TypeClose, c.Append(nil))
}

func (s *Session) receiveClose(now Time, body []byte) error {
	var c wire.Close
	if err := c.Parse(body); err != nil {
		return err
	}
	taken := s.out.expandMessages(c.Taken)
	// Every message takes at least one byte, so the peer cannot have more of them than we have sent bytes.
	neverSent := taken > s.out.messages || s.state == stateOpen && taken > int64(s.out.next)-s.out.origin
	unasked := c.Status == wire.StatusReply && s.state != stateClosing
	if taken < 0 || neverSent || unasked {
		return ErrProtocol
	}
	if c.Status != wire.StatusReply {
		s.sendClose(now, wire.StatusReply, "")
	}
	if f := s.closeFailure(&c, taken); f != nil && s.ending.failure == nil {
		s.setFailure(f)
	}
	if c.Status == wire.StatusDone {
		s.in.peerDone(taken == s.out.messages)
	}
	if s.ending.failure == nil {
		s.out.confirm(taken)
	}
	switch {
	case c.Status != wire.StatusDone || s.in.delivered() == s.in.complete:
		s.end(now)
	case s.state == stateOpen:
		// Only our count tells the peer that its messages went unread, and a reset
		// would not. So the reply is repeated like a status, until the peer has gone.
		s.startClosing(now, wire.StatusReply, "")
	}
	return nil
}

// closeFailure returns what the peer's status means for us, or nil if all is well.
func (s *Session) closeFailure(c *wire.Close, taken int64) *Failure {
	reason := printable.Line(string(c.Reason))
	switch c.Status {
	case wire.StatusDone, wire.StatusReply:
		if taken == s.out.messages {
			return nil
		}
		return s.failure(ErrPeerClosed, "it had not read everything", taken)
	case wire.StatusTooLarge:
		return s.failure(ErrTooLarge, "the peer refused "+reason, taken)
	case wire.StatusViolation:
		return s.failure(ErrProtocol, "the peer refused "+reason, taken)
	case wire.StatusUntrusted:
		return s.failure(s.engine.untrusted(), "the peer says: "+reason, taken)
	default:
		return s.failure(ErrAborted, "the peer says: "+reason, taken)
	}
}

func (s *Session) failure(cause error, detail string, confirmed int64) *Failure {
	f := &Failure{Peer: s.addr.Remote, Cause: cause, Detail: detail, Unconfirmed: int(s.out.messages - confirmed)}
	if errors.Is(cause, ErrUnreachable) || errors.Is(cause, ErrTimeout) {
		f.SoftError = s.life.softError
	}
	return f
}

// fail ends the session without a word to the peer.
func (s *Session) fail(now Time, cause error, detail string) {
	// A side that is closing with everything acknowledged has nothing to lose.
	settled := s.state == stateClosing || s.ending.draining && s.out.unconfirmed() == 0
	if !settled {
		s.setFailure(s.failure(cause, detail, s.out.confirmed))
	}
	s.end(now)
}

// stopTraffic frees what only sending and receiving needed.
func (s *Session) stopTraffic(now Time) {
	s.trust.stop()
	s.dropQueue(now)
	s.path.flight.discard()
	s.stopReceiving()
	s.progress()
	s.deliverable()
}

// end takes the session off the network.
func (s *Session) end(now Time) {
	e := s.engine
	s.opening.stop()
	s.state, s.opening = stateEnded, nil
	s.in.setEvent(EventEnded, e.config.Events)
	s.path.close()
	s.packer.forgetKeys()
	delete(e.sessions, s.id)
	e.shared.sessions.Add(-1)
	e.timers.remove(s)
	e.lastSent, e.lastHeard = nil, nil
	s.stopTraffic(now)
	s.retireIfDone()
}
