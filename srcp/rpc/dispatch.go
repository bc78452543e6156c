package rpc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/srcp/srcp/srcp"
)

// This file is what a server does with each frame.

// caller is a client's session, as the server sees it. It belongs to the server's lock.
type caller struct {
	conn
	server *Server
	// values has the peer and never ends. ctx ends with the session.
	values, ctx context.Context
	cancel      context.CancelFunc
	// held is its part of Server.held. blockedFrames counts the frames that wait for room, during which it is paused.
	held          int64
	blockedFrames int
	// running counts its handlers, and queue has the calls that wait for one.
	running int
	queue   []task
}

func (s *Server) dispatch(m *srcp.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.callers[m.Session]
	switch {
	case s.receiving.Err() != nil:
	case m.Event == srcp.EventData:
		if c == nil {
			c = s.newCaller(m)
		}
		if !s.take(c, m.Data) {
			c.session.Abort(ErrProtocol.Error())
			s.drop(c, ErrProtocol)
		}
	case c != nil && m.Event != srcp.EventOpened:
		s.drop(c, m.Err)
	}
}

func (s *Server) newCaller(m *srcp.Message) *caller {
	c := &caller{server: s}
	c.values = context.WithValue(context.Background(), peerKey{}, &c.conn)
	c.conn = conn{side: c, mu: &s.mu, session: m.Session, peer: m.From, calls: map[uint64]*Stream{}}
	c.ctx, c.cancel = context.WithCancel(c.values)
	s.callers[m.Session] = c
	return c
}

// drop ends the calls of a session that is over.
func (s *Server) drop(c *caller, cause error) {
	gone := context.Canceled
	if cause != nil {
		gone = fmt.Errorf("%w: %w", gone, cause)
	}
	c.cancel()
	for _, call := range c.calls {
		c.end(call, gone)
	}
	delete(s.callers, c.session)
}

// take reports whether data keeps to the protocol.
func (s *Server) take(c *caller, data []byte) bool {
	var f frame
	if !f.parse(data) || f.kind == kindFailure {
		return false
	}
	call := c.calls[f.id]
	switch {
	case f.kind == kindCall:
		return call == nil && s.accept(c, &f)
	case call == nil:
	case f.kind == kindCancel:
		c.end(call, context.Canceled)
	default:
		return c.takeData(call, &f)
	}
	return true
}

func (c *caller) takeData(call *Stream, f *frame) bool {
	err := call.take(f)
	if failed, ok := errors.AsType[*failure](err); ok {
		c.abandon(call, failed)
		return true
	}
	return err == nil
}

// accept takes a call's first frame, and reports whether that keeps to the protocol.
func (s *Server) accept(c *caller, f *frame) bool {
	m := s.methods[string(f.name)]
	if refusal := s.refusal(c, f, m); refusal != nil {
		c.post(failureFrame(f.id, refusal, true))
		s.ended.count(callNotRun)
		return true
	}
	if m.inline && f.whole() {
		s.runInline(c, f, m)
		return true
	}
	call := c.newCall(f, m)
	s.schedule(task{call, c, m})
	return c.takeData(call, f)
}

func (s *Server) refusal(c *caller, f *frame, m *method) *failure {
	switch config := &s.config; {
	case f.version != version:
		return &failure{codeProtocol, fmt.Sprintf("the client has version %d, and the server %d", f.version, version)}
	case s.draining:
		return &failure{code: codeShuttingDown}
	case m == nil:
		return &failure{code: codeUnknownMethod}
	case f.begins && int64(f.size) > int64(config.MaxMessage):
		return tooLarge(f.size, config.MaxMessage)
	case c.running+len(c.queue) >= config.MaxCalls:
		return &failure{codeBusy, fmt.Sprintf("this client has %d calls in progress, which is the server's MaxCalls", config.MaxCalls)}
	case c.exceeds(int64(cost(len(f.payload)))):
		return errNoMemory
	}
	return nil
}

var errNoMemory = &failure{codeBusy, "this client's messages fill its share of the server's MaxMemory"}

func (c *caller) newCall(f *frame, m *method) *Stream {
	call := &Stream{conn: &c.conn, id: f.id, method: m.name, maxMessage: c.server.config.MaxMessage, limit: initialCredit}
	call.in.limit, call.in.whole, c.calls[f.id] = initialCredit, call.in.first[:0], call
	call.ctx, call.cancel = context.WithCancelCause(c.values)
	if f.timeout > 0 {
		cancel := call.cancel
		var stopTimer context.CancelFunc
		call.ctx, stopTimer = context.WithTimeout(call.ctx, f.timeout)
		call.cancel = func(cause error) {
			cancel(cause)
			stopTimer()
		}
	}
	return call
}

// runInline releases the lock meanwhile. It allocates nothing unless the call has a deadline.
func (s *Server) runInline(c *caller, f *frame, m *method) {
	ctx := c.ctx
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	s.busy++
	s.mu.Unlock()
	reply, err := s.invokeInline(ctx, m, f.payload)
	answer := frame{kind: kindData, id: f.id, begins: true, last: true, size: uint32(len(reply)), payload: reply}
	sent := err == nil && len(reply) <= maxPayload && !errors.Is(c.trySend(&answer, ""), srcp.ErrWouldBlock)
	s.mu.Lock()
	switch {
	case sent:
		s.ended.count(callSucceeded)
	case c.ctx.Err() != nil:
		s.ended.count(callInterrupted)
	case err != nil:
		s.ended.count(callFailed)
		c.post(failureFrame(f.id, handlerFailure(ctx, err), false))
	case len(reply) <= maxPayload:
		s.ended.count(callSucceeded)
		c.post(&answer)
	default:
		// It needs credit, and so a goroutine to wait for that. The handler has run, so no limit can refuse it.
		reply = append([]byte(nil), reply...)
		rest := &method{name: m.name, stream: func(call *Stream) error { return call.SendAndClose(reply) }}
		s.start(task{c.newCall(f, rest), c, rest})
	}
	s.busy--
	s.noteIdle()
}

// maxDetail is the most of an error's text that is sent.
const maxDetail = 16 << 10

func failureFrame(id uint64, f *failure, notRun bool) *frame {
	return &frame{kind: kindFailure, id: id, code: f.code, notRun: notRun, payload: []byte(f.detail[:min(len(f.detail), maxDetail)])}
}

// post sends a frame without waiting. If the session has no room, a goroutine waits for some,
// and the client's further frames wait behind it.
func (c *caller) post(f *frame) {
	if !errors.Is(c.trySend(f, ""), srcp.ErrWouldBlock) {
		return
	}
	s, data := c.server, f.append(nil, "")
	if c.blockedFrames++; c.blockedFrames == 1 {
		c.session.Pause()
	}
	s.busy++
	go func() {
		_ = c.session.Send(c.ctx, data) // If it fails, so has the session.
		s.mu.Lock()
		defer s.mu.Unlock()
		if c.blockedFrames--; c.blockedFrames == 0 {
			c.session.Resume()
		}
		s.busy--
		s.noteIdle()
	}()
}

func (c *caller) wait(ctx context.Context, w *waiter) { w.sleep(ctx, c.mu) }

func (*caller) waited() {}

func (*caller) addBlockedSends(int) {}

func (c *caller) exceeds(bytes int64) bool {
	return c.held+bytes > int64(c.server.config.MaxMemory)-c.server.held
}

func (c *caller) account(call *Stream, bytes int64) {
	switch {
	case call.over:
	case bytes > 0 && c.exceeds(bytes):
		c.abandon(call, errNoMemory)
	default:
		c.charge(call, bytes)
	}
}

func (c *caller) charge(call *Stream, bytes int64) {
	call.held, c.held, c.server.held = call.held+bytes, c.held+bytes, c.server.held+bytes
}

func (c *caller) sentLast(call *Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !call.over {
		call.result = callSucceeded
		c.end(call, ErrClosed)
	}
}

// abandon tells the client too.
func (c *caller) abandon(call *Stream, cause error) {
	if call.over {
		return
	}
	f, ok := errors.AsType[*failure](cause)
	if !ok {
		f = handlerFailure(call.ctx, cause)
	}
	c.post(failureFrame(call.id, f, c.end(call, cause)))
}

// end reports whether the call was still waiting for a handler.
func (c *caller) end(call *Stream, cause error) (waited bool) {
	if !call.started {
		call.result = callNotRun
	}
	c.server.ended.count(call.result)
	// What the handler has taken counts until it returns.
	c.account(call, call.taken-call.held)
	call.end(cause)
	call.cancel(cause)
	call.in = inbox{}
	return c.server.unschedule(c, call)
}

func handlerFailure(ctx context.Context, err error) *failure {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		return &failure{code: codeExpired}
	}
	return &failure{codeHandler, fmt.Sprint(err)} // Unlike err.Error, this survives a nil pointer.
}
