package engine

// evictStalled is the last resort: while messages wait for memory, it ends the sessions
// that hold some and have stopped. Being slow is not enough.
func (e *Engine) evictStalled(now Time) {
	m := &e.memory
	if now < m.checkAt {
		return
	}
	interval := e.config.PeerTimeout / (6 * stallChecks)
	resumed := now.Sub(m.checkAt) > max(interval, latestAsk)*2
	m.checkAt = now.Add(interval)
	var stalled []*Session
	for _, s := range m.holders {
		c, progress := &s.in.credit, s.in.received+s.in.highest()+s.out.acked
		if c.stalls++; resumed || progress != c.progress || s.stallReason() == "" {
			c.stalls, c.progress = 0, progress
		}
		if c.stalls >= stallChecks {
			stalled = append(stalled, s)
		}
	}
	for _, s := range stalled {
		if reason := s.stallReason(); reason != "" {
			s.evict(now, reason+", while others waited for the receiver's Config.MaxMemory")
		}
	}
}

// stallReason says why a holder's memory is not about to be freed. It is empty if the session
// waits for us, or for an application that is slow to read anyone's messages.
func (s *Session) stallReason() string {
	switch r := &s.in; {
	case s.peer.oversized.session == s:
		return "a message was too long for the receiver's buffer"
	case s.Stopped():
	case s.peer.paused == s && r.read < r.parsed:
		return "replies were not being read"
	case r.read == r.parsed && r.received < s.in.credit.advertised:
		return "the sender stopped in mid-message"
	}
	return ""
}

// evict fails the session and drops what it has not delivered, which the peer is told. If it
// is too late for that, only a message that was set aside goes, since the reader knows of it.
func (s *Session) evict(now Time, reason string) {
	if s.Stopped() {
		s.peer.discard()
		return
	}
	r := &s.in
	r.disownUnread()
	s.AbortAndReport(now, reason)
	s.consume(r.parsed)
}
