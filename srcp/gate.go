package srcp

import (
	"context"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
)

var processStart = time.Now()

// clock reads the monotonic clock.
func clock() engine.Time { return engine.Time(time.Since(processStart)) }

// gate is what can stop the calls in one direction: a deadline, and closing. It
// belongs to its node's lock.
type gate struct {
	// op and addr name the calls in errors.
	op   string
	addr netip.AddrPort

	// deadline is zero for none. It is atomic so that a spinning caller can look
	// at it without the lock; closing sets it too.
	deadline atomic.Int64
	closed   bool
	// changed is closed at the next change. It is nil if nobody has waited since
	// the last one.
	changed chan struct{}
}

// longAgo is a deadline that has always passed.
const longAgo = -1

// check returns why a call may not go on.
func (g *gate) check(ctx context.Context) error {
	if deadline := g.deadline.Load(); deadline != 0 {
		if g.closed {
			return opError(g.op, g.addr, net.ErrClosed)
		}
		if engine.Time(deadline) <= clock() {
			return opError(g.op, g.addr, os.ErrDeadlineExceeded)
		}
	}
	return ctx.Err()
}

func (g *gate) expired(now engine.Time) bool {
	deadline := g.deadline.Load()
	return deadline != 0 && engine.Time(deadline) <= now
}

func (g *gate) setDeadline(t time.Time) error {
	if g.closed {
		return opError("set", g.addr, net.ErrClosed)
	}
	var deadline engine.Time
	if !t.IsZero() {
		now := clock()
		deadline = longAgo
		if left := time.Until(t); left > 0 {
			deadline = now.Add(min(left, engine.Never.Sub(now)))
		}
	}
	g.set(int64(deadline))
	return nil
}

func (g *gate) close() {
	g.closed = true
	g.set(longAgo)
}

func (g *gate) set(deadline int64) {
	g.deadline.Store(deadline)
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}

// changes returns a channel that is closed when the gate next changes.
func (g *gate) changes() <-chan struct{} {
	if g.changed == nil {
		g.changed = make(chan struct{})
	}
	return g.changed
}

// deadlines is the part of net.Conn and net.PacketConn that they share.
type deadlines struct {
	node             *node
	reading, writing gate
	// waiting stops the calls that take a context instead of the deadlines.
	waiting gate
}

func (d *deadlines) init(n *node, addr netip.AddrPort) {
	d.node = n
	d.reading.op, d.writing.op, d.waiting.op = "read", "write", "flush"
	d.reading.addr, d.writing.addr, d.waiting.addr = addr, addr, addr
}

func (d *deadlines) closeGates() {
	d.reading.close()
	d.writing.close()
	d.waiting.close()
}

// SetDeadline sets the read and the write deadline.
func (d *deadlines) SetDeadline(t time.Time) error { return d.setDeadline(t, &d.reading, &d.writing) }

// SetReadDeadline makes receiving calls, blocked or future, fail after t with an
// error that matches os.ErrDeadlineExceeded. The zero time removes it.
func (d *deadlines) SetReadDeadline(t time.Time) error { return d.setDeadline(t, &d.reading) }

// SetWriteDeadline does the same for sending calls. It does not limit Flush or Close.
func (d *deadlines) SetWriteDeadline(t time.Time) error { return d.setDeadline(t, &d.writing) }

func (d *deadlines) setDeadline(t time.Time, gates ...*gate) (err error) {
	d.node.mu.Lock()
	defer d.node.mu.Unlock()
	for _, g := range gates {
		err = g.setDeadline(t)
	}
	return err
}
