package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
)

// This file runs a server's handlers.

// idleWorkers is how many goroutines wait for the next calls. A new one would have to grow its stack.
const idleWorkers = 256

// task is a call, before and while its handler runs.
type task struct {
	call   *Stream
	caller *caller
	method *method
}

// scheduler belongs to the server's lock.
type scheduler struct {
	// running counts the handlers on goroutines. busy counts all that Shutdown must wait for.
	running, busy int
	// waiting has the callers with a queue, in the order of their turns.
	waiting []*caller
	idle    []chan task
}

func (s *Server) mayStart(c *caller) bool { return c.running < s.config.MaxHandlers-s.running }

func (s *Server) schedule(t task) {
	c := t.caller
	if len(c.queue) == 0 && s.mayStart(c) {
		s.start(t)
	} else if c.queue = append(c.queue, t); len(c.queue) == 1 {
		s.waiting = append(s.waiting, c)
	}
}

// unschedule reports whether call was in its caller's queue.
func (s *Server) unschedule(c *caller, call *Stream) bool {
	if call.started {
		return false
	}
	if c.queue = slices.DeleteFunc(c.queue, func(t task) bool { return t.call == call }); len(c.queue) == 0 {
		s.waiting = slices.DeleteFunc(s.waiting, func(other *caller) bool { return other == c })
	}
	return true
}

func (s *Server) start(t task) {
	t.call.started = true
	t.caller.running++
	s.running++
	s.busy++
	if last := len(s.idle) - 1; last >= 0 {
		s.idle[last] <- t
		s.idle = s.idle[:last]
	} else {
		go s.work(t)
	}
}

func (s *Server) startWaiting() {
	for s.running < s.config.MaxHandlers {
		i := slices.IndexFunc(s.waiting, s.mayStart)
		if i < 0 {
			return
		}
		c := s.waiting[i]
		t := c.queue[0]
		if c.queue[0], c.queue, s.waiting = (task{}), c.queue[1:], slices.Delete(s.waiting, i, i+1); len(c.queue) > 0 {
			s.waiting = append(s.waiting, c)
		}
		s.start(t)
	}
}

// noteIdle ends a Shutdown's wait, if it is time to.
func (s *Server) noteIdle() {
	if !s.draining {
		return
	}
	for _, next := range s.idle {
		close(next)
	}
	if s.idle = nil; s.busy == 0 && !s.isDrained {
		s.isDrained = true
		close(s.drained)
	}
}

func (s *Server) work(t task) {
	next := make(chan task, 1)
	for more := true; more && s.run(t, next); {
		t, more = <-next
	}
}

var errGoexit = errors.New("the handler's goroutine exited")

// run reports whether the worker is to wait at next.
func (s *Server) run(t task, next chan task) (stays bool) {
	err := errGoexit
	defer func() {
		if value := recover(); value != nil {
			err = s.panicked(t.method, value)
		} else if err == errGoexit { //nolint:errorlint // Only this function has it.
			next = nil
		}
		t.answer(err)
		stays = s.release(t, next)
	}()
	err = t.invoke()
	return false
}

func (t task) invoke() error {
	call := t.call
	if err := call.ctx.Err(); err != nil {
		return err
	}
	if t.method.stream != nil {
		return t.method.stream(call)
	}
	call.conn.mu.Lock()
	request, err := call.onlyMessage()
	call.conn.mu.Unlock()
	if err != nil {
		return err
	}
	reply, err := t.method.unary(call.ctx, request)
	if err != nil {
		return err
	}
	return call.send(reply, true, true)
}

// answer sends the call's last frame, unless that has gone or is not wanted. The frame does not
// depend on the call's context: a client takes a call that was never answered as not run.
func (t task) answer(err error) {
	call, c := t.call, t.caller
	// This frees a goroutine of the handler's that is still sending.
	call.cancel(ErrClosed)
	call.sending.Lock()
	defer call.sending.Unlock()
	if err == nil && call.cut {
		err = io.ErrUnexpectedEOF
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case call.over:
		return
	case call.closed:
		call.result = callSucceeded
	case err != nil:
		f := handlerFailure(call.ctx, err)
		if f.code == codeHandler {
			call.result = callFailed
		}
		c.post(failureFrame(call.id, f, false))
	default:
		call.result = callSucceeded
		c.post(&frame{kind: kindData, id: call.id, last: true})
	}
	c.end(call, ErrClosed)
}

func (s *Server) release(t task, next chan task) (stays bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.caller.charge(t.call, -t.call.held)
	t.caller.running--
	s.running--
	s.busy--
	if stays = next != nil && len(s.idle) < idleWorkers; stays {
		s.idle = append(s.idle, next)
	}
	s.startWaiting()
	s.noteIdle()
	return stays
}

func (s *Server) invokeInline(ctx context.Context, m *method, request []byte) (reply []byte, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = s.panicked(m, value)
		}
	}()
	return m.unary(ctx, request)
}

func (s *Server) panicked(m *method, value any) error {
	if logger := s.config.Network.Logger; logger != nil {
		logger.Error("rpc handler panicked", "method", m.name, "panic", value, "stack", string(debug.Stack()))
	}
	return fmt.Errorf("panic: %v", value)
}
