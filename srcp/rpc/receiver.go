package rpc

import (
	"context"
	"errors"

	"github.com/srcp/srcp/srcp"
)

// This file is how a client receives. It keeps no goroutine for that. One of the calls that wait
// reads for all of them, so that a lone caller gets its reply without a switch of goroutines.

// batch is the memory for one receive.
type batch struct {
	// data is short enough that the endpoint never zeroes it.
	data     [2 * maxFrame]byte
	messages [128]srcp.Message
}

// receiver belongs to the client's lock.
type receiver struct {
	// reading is set while a call is in the endpoint. Only that one uses batch.
	reading bool
	batch   batch
	// followers are the other calls that wait. nextReader is one that has been woken to read, and has yet to run.
	followers  []*waiter
	nextReader *waiter
}

func (c *client) wait(ctx context.Context, w *waiter) {
	if !c.reading {
		c.read(ctx)
		return
	}
	c.followers = append(c.followers, w)
	w.place = len(c.followers)
	w.sleep(ctx, &c.mu)
	last := len(c.followers) - 1
	moved := c.followers[last]
	c.followers[w.place-1], moved.place = moved, w.place
	if c.followers[last], c.followers = nil, c.followers[:last]; c.nextReader == w {
		c.nextReader = nil
	}
}

// waited makes sure that someone reads for the followers.
func (c *client) waited() {
	if last := len(c.followers) - 1; !c.reading && c.nextReader == nil && last >= 0 {
		// If it is awake already, it will pass this on.
		c.nextReader = c.followers[last]
		c.nextReader.wake()
	}
	c.scheduleBackgroundRead()
}

// read releases the lock while it waits for a batch.
func (c *client) read(ctx context.Context) {
	c.reading = true
	c.mu.Unlock()
	count, err := c.endpoint.RecvBatch(ctx, c.batch.data[:], c.batch.messages[:])
	c.mu.Lock()
	c.reading = false
	for i := range count {
		c.dispatch(&c.batch.messages[i])
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, srcp.ErrNoPath) {
		for _, to := range c.conns {
			c.drop(to, ErrPerhapsRun, err)
		}
	}
}

// readWaiting takes what has arrived, unless a call will.
func (c *client) readWaiting() {
	for i := 0; i < len(c.batch.messages) && !c.reading; i++ {
		m, err := c.endpoint.TryRecv(c.batch.data[:])
		if err != nil {
			return
		}
		c.dispatch(&m)
	}
}

func (c *client) dispatch(m *srcp.Message) {
	from := c.current
	if from == nil || from.session != m.Session {
		from = c.conns[m.Session]
	}
	switch {
	case from == nil && m.Event == srcp.EventData:
		m.Session.Abort("this is a client, and takes no calls")
	case from == nil, m.Event == srcp.EventOpened:
	case m.Event == srcp.EventClosed, errors.Is(m.Err, srcp.ErrPeerClosed):
		// A server closes a session only once it has answered every call that it has begun.
		c.drop(from, ErrNotRun, ErrShuttingDown)
	case m.Event == srcp.EventFailed:
		c.drop(from, ErrPerhapsRun, m.Err)
	case !c.take(from, m.Data):
		from.session.Abort(ErrProtocol.Error())
		c.drop(from, ErrPerhapsRun, ErrProtocol)
	}
}

// take reports whether data keeps to the protocol.
func (c *client) take(from *conn, data []byte) bool {
	var f frame
	if !f.parse(data) || f.kind == kindCall || f.kind == kindCancel {
		return false
	}
	s := from.calls[f.id]
	if s == nil {
		return true
	}
	if f.id > c.abandonedAt {
		c.abandonedAt = 0
	}
	if f.kind == kindFailure {
		c.finish(s, &Error{s.method, outcomeOf(&f), &failure{f.code, string(f.payload)}})
		if f.code == codeShuttingDown && c.current == from {
			c.current, c.turn = nil, c.turn+1
		}
		return true
	}
	switch err := s.take(&f); {
	case err == ErrProtocol: //nolint:errorlint // It is never wrapped.
		return false
	case err != nil:
		c.abandon(s, err)
	case s.in.ended:
		c.finish(s, nil)
	}
	return true
}

func outcomeOf(f *frame) error {
	switch {
	case f.notRun:
		return ErrNotRun
	case f.code == codeHandler:
		return ErrHandler
	}
	return ErrPerhapsRun
}
