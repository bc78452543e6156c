package rpc

import (
	"errors"
	"sync"
)

// Calls counts calls by how they ended. A call that a client repeats counts once for each try.
type Calls struct {
	// Succeeded calls were answered in full, and Failed ones got their handler's error.
	Succeeded, Failed uint64
	// NotRun calls were refused, or never reached a handler. Interrupted ones were
	// cancelled, ran out of time or lost their session.
	NotRun, Interrupted uint64
	// InProgress is the only count that can fall.
	InProgress int
}

// ProcessStats counts the calls of every Client and Server in the process, including those that have closed.
type ProcessStats struct{ Client, Server Calls }

// ReadProcessStats returns a snapshot.
func ReadProcessStats() ProcessStats { return ProcessStats{clients.total(), servers.total()} }

// result chooses one of the counts in Calls.
type result uint8

const (
	callInterrupted result = iota
	callSucceeded
	callFailed
	callNotRun
)

// resultOf takes the error with which a client's call ends.
func resultOf(err error) result {
	switch {
	case err == nil:
		return callSucceeded
	case errors.Is(err, ErrHandler):
		return callFailed
	case errors.Is(err, ErrNotRun):
		return callNotRun
	}
	return callInterrupted
}

func (c *Calls) count(r result) {
	switch r {
	case callSucceeded:
		c.Succeeded++
	case callFailed:
		c.Failed++
	case callNotRun:
		c.NotRun++
	case callInterrupted:
		c.Interrupted++
	}
}

func (c *Calls) add(other Calls) {
	c.Succeeded += other.Succeeded
	c.Failed += other.Failed
	c.NotRun += other.NotRun
	c.Interrupted += other.Interrupted
	c.InProgress += other.InProgress
}

// callCounter is a client or a server. Each counts under the lock that its calls hold anyway.
type callCounter interface{ callCounts() Calls }

func (c *client) callCounts() Calls {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := c.ended
	for _, to := range c.conns {
		counts.InProgress += len(to.calls)
	}
	return counts
}

func (s *Server) callCounts() Calls {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := s.ended
	for _, c := range s.callers {
		counts.InProgress += len(c.calls)
	}
	return counts
}

// registry has the process's clients, or its servers.
type registry struct {
	// mu comes before the lock of any that is in open.
	mu     sync.Mutex
	open   map[callCounter]struct{}
	closed Calls
}

var clients, servers = registry{open: map[callCounter]struct{}{}}, registry{open: map[callCounter]struct{}{}}

func (r *registry) add(c callCounter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[c] = struct{}{}
}

func (r *registry) remove(c callCounter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, c)
	r.closed.add(c.callCounts())
	r.closed.InProgress = 0
}

func (r *registry) total() Calls {
	r.mu.Lock()
	defer r.mu.Unlock()
	sum := r.closed
	for c := range r.open {
		sum.add(c.callCounts())
	}
	return sum
}
