//go:build linux

package main

import (
	"errors"
	"fmt"

	"github.com/srcp/srcp/srcp/mpi"
)

// stepName is known to openmpi/rank.c too, which has a twin of everything here.
type stepName string

const (
	pingPongStep  stepName = "ping-pong"
	streamStep    stepName = "stream"
	allreduceStep stepName = "allreduce"
	barrierStep   stepName = "barrier"
)

var steps = map[stepName]func(*stepper) error{
	pingPongStep: (*stepper).pingPong, streamStep: (*stepper).stream,
	allreduceStep: (*stepper).allreduce, barrierStep: (*stepper).barrier,
}

const wordSize = 8

// stamped is a message with a number at each end, which is all that is checked while
// the clock runs. Between them is a pattern that at first only rank 0 has.
type stamped []uint64

func patternAt(word int) uint64 { return uint64(word) * 0x9e3779b97f4a7c15 }

func (m stamped) with(n uint64) stamped {
	m[0], m[len(m)-1] = n, n
	return m
}

func (m stamped) check(n uint64) error {
	if m[0] != n || m[len(m)-1] != n {
		return fmt.Errorf("a message from %d to %d came in place of %d", m[0], m[len(m)-1], n)
	}
	return nil
}

// stepper is a rank with its buffers.
type stepper struct {
	world *mpi.Comm
	// number counts the steps, from 1.
	number    uint64
	messages  []stamped
	requests  []*mpi.Request
	reply     [1]uint64
	mine, sum [1]float64
}

func newStepper(world *mpi.Comm, size, window int) *stepper {
	s := &stepper{world: world, requests: make([]*mpi.Request, window)}
	for range window {
		m := make(stamped, size/wordSize)
		if world.Rank() == 0 {
			for word := range m {
				m[word] = patternAt(word)
			}
		}
		s.messages = append(s.messages, m)
	}
	return s
}

func (s *stepper) checkPatterns() error {
	for _, m := range s.messages {
		for word := 1; word < len(m)-1; word++ {
			if m[word] != patternAt(word) {
				return errors.New("a message arrived damaged")
			}
		}
	}
	return nil
}

func (s *stepper) send(m stamped, n uint64) error {
	return mpi.Send(s.world, m.with(n), 1-s.world.Rank(), 0)
}

func (s *stepper) receive(m stamped, n uint64) error {
	if _, err := mpi.Recv(s.world, m, 1-s.world.Rank(), 0); err != nil {
		return err
	}
	return m.check(n)
}

func (s *stepper) pingPong() error {
	first, second := (*stepper).send, (*stepper).receive
	if s.world.Rank() != 0 {
		first, second = second, first
	}
	if err := first(s, s.messages[0], 2*s.number); err != nil {
		return err
	}
	return second(s, s.messages[0], 2*s.number+1)
}

// stream sends a window of messages at once, and waits for word that all have arrived.
func (s *stepper) stream() error {
	first, sending := s.number*uint64(len(s.messages)), s.world.Rank() == 0
	for i, m := range s.messages {
		if sending {
			s.requests[i] = mpi.Isend(s.world, m.with(first+uint64(i)), 1, 0)
		} else {
			s.requests[i] = mpi.Irecv(s.world, m, 0, 0)
		}
	}
	if err := mpi.WaitAll(s.requests...); err != nil {
		return err
	}
	if sending {
		return s.receive(s.reply[:], s.number)
	}
	for i, m := range s.messages {
		if err := m.check(first + uint64(i)); err != nil {
			return err
		}
	}
	return s.send(s.reply[:], s.number)
}

func (s *stepper) allreduce() error {
	number, ranks := int(s.number), s.world.Size()
	s.mine[0] = float64(number + s.world.Rank())
	if err := mpi.Allreduce(s.world, s.mine[:], s.sum[:], mpi.Sum); err != nil {
		return err
	}
	if want := float64(number*ranks + ranks*(ranks-1)/2); s.sum[0] != want {
		return fmt.Errorf("the sum was %v, not %v", s.sum[0], want)
	}
	return nil
}

func (s *stepper) barrier() error { return s.world.Barrier() }
