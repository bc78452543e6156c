package mpi

import (
	"cmp"
	"errors"
	"slices"
)

// Ibarrier starts a Barrier, and never waits. The Request is over once every rank has started it.
//
// Like every collective, it takes its place in the communicator's order when it is called. Any
// number may be under way, and they go on while the program computes.
func (c *Comm) Ibarrier() *Request {
	k := prepare[byte](c, callBarrier, 0)
	return k.start(barrier(k))
}

// Ibcast starts a Bcast, as Ibarrier does. The Request reports any error.
func Ibcast[T any](c *Comm, data []T, root int) *Request {
	k := prepare[T](c, callBcast, root)
	return k.start(k.bcast(data, root))
}

// Iallreduce starts an Allreduce, as Ibarrier does. The Request reports any error. op may run
// on another goroutine, and must not send, receive or wait. The rank answers no other while op
// works through the data, which must take less than the peer timeout.
func Iallreduce[T any](c *Comm, data, result []T, op Op[T]) *Request {
	k := prepare[T](c, callAllreduce, 0)
	return k.start(k.allreduce(data, result, op))
}

// schedule is a non-blocking collective: the steps that the blocking one would take, recorded
// in advance. Whoever reads the endpoint takes the next, so it needs no goroutine.
type schedule struct {
	request *Request
	tag     int
	steps   []step
	// sending and receiving belong to the first step, once that has begun.
	sending, receiving *Request
}

// step is one swap.
type step struct {
	out, in  elements
	to, from int
	// then is any work on what was received.
	then func()
}

// prepare is begin for a collective whose steps are only to be recorded.
func prepare[T any](c *Comm, kind call, root int) *collective[T] {
	k := newCollective[T](c, kind, root, false)
	k.schedule = &schedule{tag: k.tag}
	return k
}

// start queues the recorded steps, unless recording them gave an error. It takes the lock.
func (k *collective[T]) start(err error) *Request {
	if err != nil {
		return finished(err)
	}
	c, j, s := k.Comm, k.job, k.schedule
	j.mu.Lock()
	defer j.mu.Unlock()
	if s.request = c.newRequest(elements{}, pattern{}); s.request.done {
		return s.request
	}
	if c.schedules = append(c.schedules, s); len(c.schedules) == 1 && !c.advance() {
		j.scheduled = append(j.scheduled, c)
	}
	j.armReadTimer()
	return s.request
}

// advance takes every step that has become possible.
func (j *job) advance() { j.scheduled = slices.DeleteFunc(j.scheduled, (*Comm).advance) }

// advance runs the communicator's schedules one after another, and reports whether none is left.
func (c *Comm) advance() bool {
	for len(c.schedules) > 0 {
		over, err := c.schedules[0].advance(c)
		if !over {
			return false
		}
		pop(&c.schedules).request.complete(err)
	}
	return true
}

func (s *schedule) advance(c *Comm) (over bool, err error) {
	for len(s.steps) > 0 && err == nil {
		next := &s.steps[0]
		if s.sending == nil {
			s.sending = c.startSend(c.space+1, next.out, next.to, s.tag)
			s.receiving = c.startReceive(c.space+1, next.in, next.from, AnyTag)
			c.calling, s.sending.awaited, s.receiving.awaited = s.tag, 1, 1
		}
		if !s.receiving.over() {
			return false, nil
		}
		if got := s.receiving; got.status.Source != NoRank {
			err = c.compare(s.tag, got.status, len(next.in.bytes)/int(next.in.of.size), errors.Is(got.err, ErrType))
		}
		if !s.sending.done {
			return false, nil
		}
		if err = cmp.Or(err, s.receiving.err, s.sending.err); err == nil && next.then != nil {
			next.then()
		}
		s.sending, s.receiving = nil, nil
		pop(&s.steps)
	}
	return true, err
}
