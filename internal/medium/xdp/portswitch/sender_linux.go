package portswitch

// kickBatch is the most frames that wait for a kick: a batch and what it leaves.
const kickBatch = 64

// Sender sends on one of a Switch's queues, for one goroutine at a time. It keeps
// other Senders off that queue from a Reserve until the next Flush.
type Sender struct {
	queue  *Queue
	locked bool
	// unsent counts the frames since the last kick, and stuck is set if that one
	// left some behind.
	unsent int
	stuck  bool
}

// Sender returns a new one. Different values of spread favour different queues.
func (s *Switch) Sender(spread int) Sender { return Sender{queue: s.Queues[spread%s.senders]} }

// Reserve returns a frame to build in, or nil if all are in flight.
func (s *Sender) Reserve() []byte {
	if !s.locked {
		s.queue.sending.Lock()
		s.locked = true
	}
	if s.unsent >= kickBatch {
		s.kick()
	}
	f := s.queue.socket.Reserve()
	if f == nil {
		s.kick()
		f = s.queue.socket.Reserve()
	}
	return f
}

// Commit queues the first size bytes of the reserved frame.
func (s *Sender) Commit(size int) {
	s.queue.socket.Commit(size)
	s.unsent++
}

func (s *Sender) kick() {
	// After an error the link is down or gone. Trying again soon would not help,
	// and the route is about to change.
	pending, err := s.queue.socket.Flush()
	s.unsent, s.stuck = 0, pending && err == nil
}

// Flush reports whether everything has left. If not, call it again soon.
func (s *Sender) Flush() bool {
	if !s.locked {
		if !s.stuck {
			return true
		}
		s.queue.sending.Lock()
	}
	s.kick()
	s.locked = false
	s.queue.sending.Unlock()
	return !s.stuck
}
