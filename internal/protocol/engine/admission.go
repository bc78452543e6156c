package engine

// This file decides which bytes may join a send queue. Every session may queue as much as
// initialCredit. Beyond that, the sessions share the engine's memory.

const (
	// backlogShare is the dynamic threshold of a shared-buffer switch: a queue may grow to
	// this many times what the shared pool has left.
	backlogShare = 4
	// flowingShare is the fraction of the flowing reserve that one session may take: a
	// window that keeps a LAN busy, and leaves some after dozens of peers have frozen.
	flowingShare = 16
)

// The reserves take an eighth of MaxMemory each. None is for a session with a backlog.
const (
	// flowing is for bytes that can leave now.
	flowing = iota
	// The rest are for a message that is longer than the peer's credit. Until such a message
	// is queued, a stuck peer looks like any other. Each range of sizes has its own reserve, so
	// that large messages to stuck peers cannot keep out smaller ones.
	upToQuarterMiB
	upToWindow
	beyondWindow
	reserves
)

// sendMemory accounts for the send queues.
type sendMemory struct {
	// sending is the bytes in all of them that are not charged to a reserve. It may pass
	// sendLimit by one message, and by each session's initialCredit.
	sending, sendLimit int
	// reserve is what each has left.
	reserve [reserves]int
	// blocked is the sessions to wake once sending is below wakeBelow. Waking them for
	// every acknowledgement would cost a healthy peer its speed.
	blocked   []*Session
	wakeBelow int
}

func newSendMemory(c Config) sendMemory {
	m := sendMemory{sendLimit: c.MaxMemory - c.MaxMemory/2}
	for i := range m.reserve {
		m.reserve[i] = c.MaxMemory / 2 / reserves
	}
	return m
}

// charges is a session's part in sendMemory.
type charges struct {
	reserve [reserves]int
	total   int
	// blocked is the session's place in sendMemory.blocked, plus one.
	blocked int
	// limit is sender.limit as it was when bytes were last acknowledged. ackedThen is where
	// sender.acked stood when the limit took that value.
	limit, ackedThen position
}

// threshold is the level of sendMemory.sending at which the session may queue no more.
func (o *sender) threshold() int { return o.memory.sendLimit - o.queued()/backlogShare }

// backlogged reports whether queued bytes use up the peer's credit.
func (o *sender) backlogged() bool { return o.queued() > 0 && o.end >= o.limit }

// windowIsClosing reports whether half of the peer's last window has gone with no sign of
// reading. A peer that had read would have said so by then.
func (o *sender) windowIsClosing() bool {
	c := &o.charges
	return o.limit == c.limit && o.limit-o.acked < o.acked-c.ackedThen
}

// flowingRoom is how many more bytes could leave within a round trip or so, and have memory.
func (o *sender) flowingRoom(congestionWindow int) int {
	free := o.memory.reserve[flowing]
	window := min(int(o.limit-o.acked), 2*congestionWindow, initialCredit+(free+o.charges.reserve[flowing])/flowingShare)
	return min(window-o.queued(), free)
}

// hasRoom reports whether size more bytes may be queued without a reserve.
func (o *sender) hasRoom(size int) bool {
	return o.queued()+size < initialCredit || o.memory.sending < o.threshold()
}

// admit reports whether size more bytes may be queued. If so, they must be.
func (o *sender) admit(size, congestionWindow int) bool {
	if o.hasRoom(size) {
		return true
	}
	class := beyondWindow
	switch {
	case size <= o.flowingRoom(congestionWindow):
		class = flowing
	case size < initialCredit || o.backlogged() || o.windowIsClosing():
		return false
	case size <= 256<<10:
		class = upToQuarterMiB
	case size <= maxWindow:
		class = upToWindow
	}
	if size > o.memory.reserve[class] {
		return false
	}
	o.charge(class, size)
	return true
}

// charge moves bytes from the shared pool to a reserve, or back if negative.
func (o *sender) charge(class, size int) {
	c, m := &o.charges, o.memory
	c.reserve[class] += size
	c.total += size
	m.reserve[class] -= size
	m.sending -= size
}

// refund takes back the memory of bytes that leave the queue.
func (o *sender) refund(size int) {
	c := &o.charges
	if o.limit != c.limit {
		c.limit, c.ackedThen = o.limit, o.acked+position(size)
	}
	o.memory.sending -= size
	for class := 0; c.total > 0 && class < reserves; class++ {
		part := min(size, c.reserve[class])
		o.charge(class, -part)
		size -= part
	}
}

// block has the session's Writers raised once the shared pool has room for it.
func (m *sendMemory) block(s *Session) {
	if c := &s.out.charges; c.blocked == 0 {
		m.blocked = append(m.blocked, s)
		c.blocked = len(m.blocked)
	}
	m.wakeBelow = max(m.wakeBelow, s.out.threshold())
}

func (m *sendMemory) unblock(s *Session) {
	if c := &s.out.charges; c.blocked > 0 {
		last := len(m.blocked) - 1
		moved := m.blocked[last]
		m.blocked[c.blocked-1], moved.out.charges.blocked = moved, c.blocked
		m.blocked[last], m.blocked, c.blocked = nil, m.blocked[:last], 0
	}
}

// wake follows a refund by s, whose own Writers the caller must raise.
func (m *sendMemory) wake(s *Session) {
	m.unblock(s)
	if m.sending < m.wakeBelow {
		for _, other := range m.blocked {
			other.out.charges.blocked = 0
			raise(other.Writers)
		}
		clear(m.blocked)
		m.blocked, m.wakeBelow = m.blocked[:0], 0
	}
}
