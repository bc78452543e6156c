package engine

// This file gathers the deadlines of a session's parts, and acts when they pass.

// schedule brings the deadline up to date.
func (s *Session) schedule() {
	var deadline Time
	switch s.state {
	case stateOpening:
		deadline = min(s.failureDeadline(), s.opening.deadline())
	case stateOpen:
		deadline = min(s.out.heldUntil, s.in.acks.deadline(), s.in.credit.deadline(),
			s.path.deadline(), s.pingDeadline(), s.failureDeadline(), s.trustDeadline())
		if s.path.ringFull {
			// What is overdue stays so until the Network has room.
			deadline = s.path.retryAt
		}
	case stateClosing:
		deadline = s.ending.retryAt
	case stateEnded:
		return
	}
	s.engine.timers.update(s, deadline)
}

// expire runs the timers that draw a conclusion from silence. Those that only
// send something are noticed by transmit.
func (s *Session) expire(asOf Time) {
	if s.state != stateClosing && s.failureDeadline() <= asOf {
		detail, cause := s.life.diagnose(asOf, &s.engine.config)
		s.fail(asOf, cause, detail)
		return
	}
	if s.state != stateOpen {
		return
	}
	if s.in.acks.gapAt < asOf {
		s.in.acks.settleGap(asOf, s.in.hasHoles())
	}
	if s.path.flight.lossAt <= asOf {
		s.settleFlight(asOf, false, 0)
	}
	if s.pingDeadline() <= asOf {
		s.pingTimeout(asOf)
	}
	if s.path.check.dueAt <= asOf {
		s.checkTimeout(asOf)
	}
	if s.in.credit.deadline() <= asOf {
		s.engine.evictStalled(asOf)
	}
}

// failureDeadline is when the session fails, unless the peer answers first.
func (s *Session) failureDeadline() Time {
	c := &s.engine.config
	return min(s.life.suspicion.deadline(), s.life.silenceDeadline(c), s.path.losses.deadline(c.PeerTimeout))
}

// pingDeadline is when to ask the peer for an acknowledgement. While one is
// outstanding, this is the probe timeout.
func (s *Session) pingDeadline() Time {
	l, p, e := &s.life, &s.path, s.engine
	if l.pingNow {
		// A ping that finds no room times out like one that is lost.
		return l.overdueAt(p, &e.config, s.out.queued())
	}
	at := l.keepAliveTime(&e.keepAlive, e.hasManyPeers(), s.out.mayYield())
	if !p.flight.empty() {
		return max(min(at, l.overdueAt(p, &e.config, s.out.queued())), l.deferredUntil)
	}
	return at
}

func (s *Session) pingTimeout(asOf Time) {
	l, f, c := &s.life, &s.path.flight, &s.engine.config
	// On a slow path keepalives come sooner than timeouts, and must count as such.
	overdueAt := min(l.overdueAt(&s.path, c, s.out.queued()), f.lastSentAt.Add(c.KeepAlive/2))
	overdue := (!f.empty() || l.pingNow) && overdueAt <= asOf
	if overdue && !l.pingNow {
		s.checkClosedPort(asOf)
		at := s.retryTime(asOf, f.lastSentAt)
		if l.deferPing(at); at > asOf {
			return
		}
	}
	l.pingDue(asOf, overdue, f.empty())
	if !overdue && f.empty() && !l.bypassed {
		s.trim()
	}
	if l.stalled() {
		s.path.direct.suspect(asOf)
	}
	f.restartTimer(asOf)
}

// retryTime asks to repeat a packet that was last sent at sentAt. It returns now if the
// caller may, and must; and otherwise when to ask again.
func (s *Session) retryTime(now, sentAt Time) Time {
	l, e := &s.life, s.engine
	// A peer must get its chance to disprove a suspected failure.
	return l.retries.request(now, sentAt, l.inGrace(&s.path.flight), &s.path.rtt, e.shared, e.config.PeerTimeout)
}

// trim gives back memory that an idle session no longer needs.
func (s *Session) trim() {
	s.path.flight.trim()
	s.out.trim()
	s.in.trim()
	if len(s.engine.unacknowledged) == 0 {
		s.engine.pages.trim()
	}
}
