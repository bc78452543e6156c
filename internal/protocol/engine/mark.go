package engine

// Mark is a point in what a session has queued.
type Mark struct {
	Session *Session
	end     position
	// messages is how many had been queued.
	messages int64
}

// Mark returns the present end of the queue, and calls Hurry so that it is soon passed.
func (s *Session) Mark() Mark {
	s.engine.applyDeferredAck()
	s.Hurry()
	return Mark{s, s.out.end, s.out.messages}
}

// Marks appends a Mark for every session with something unacknowledged.
func (e *Engine) Marks(marks []Mark) []Mark {
	e.applyDeferredAck()
	for _, s := range e.unacknowledged {
		marks = append(marks, s.Mark())
	}
	return marks
}

// Passed reports whether all before the mark is acknowledged, or Lost.
func (m Mark) Passed() bool { return m.Session.out.acked >= m.end }

// Lost reports whether the session has failed with something before the mark
// unconfirmed.
func (m Mark) Lost() bool {
	f := m.Session.ending.failure
	o := &m.Session.out
	return f != nil && (o.abandoned < m.end || o.messages-int64(f.Unconfirmed) < m.messages)
}

// Sent reports whether all before the mark has been sent at least once.
func (m Mark) Sent() bool { return m.Session.out.next >= m.end || m.Passed() }
