package driver

import (
	"slices"
	"sync/atomic"
)

// Signal wakes the callers that wait for one condition, which they then check
// again. It belongs to its Driver's lock.
type Signal struct {
	driver *Driver
	// raised counts the calls of Raise. It is atomic so that a spinning caller
	// can watch it without the lock.
	raised atomic.Uint32
	// Patient sleepers neither spin nor hurry the background goroutine.
	Patient  bool
	sleepers []*sleeper
	// line is nil until a caller has joined it.
	line *line
}

// line is the callers that go in order, by the tickets that they drew.
type line struct {
	tickets []uint64
	last    uint64
}

// Init ties the Signal to a Driver.
func (s *Signal) Init(d *Driver) { s.driver = d }

// Raise implements engine.Signal.
func (s *Signal) Raise() {
	s.raised.Add(1)
	for i, sleeper := range s.sleepers {
		sleeper.wake()
		sleeper.listed, s.sleepers[i] = false, nil
	}
	s.sleepers = s.sleepers[:0]
}

// Join returns a ticket for the end of a line of callers.
func (s *Signal) Join() (ticket uint64) {
	if s.line == nil {
		s.line = new(line)
	}
	s.line.last++
	s.line.tickets = append(s.line.tickets, s.line.last)
	return s.line.last
}

// First reports whether it is the ticket's turn.
func (s *Signal) First(ticket uint64) bool { return s.line.tickets[0] == ticket }

// Leave gives up a ticket.
func (s *Signal) Leave(ticket uint64) {
	l := s.line
	i := slices.Index(l.tickets, ticket)
	if l.tickets = slices.Delete(l.tickets, i, i+1); i == 0 && len(l.tickets) > 0 {
		s.Raise()
	}
}
