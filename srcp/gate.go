package srcp

import (
	"context"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/srcp/srcp/internal/driver"
	"github.com/srcp/srcp/internal/protocol/engine"
)

// gate is a driver.Gate that words its errors.
type gate struct {
	driver.Gate
	// op and addr name the calls in errors.
	op   string
	addr *netip.AddrPort
}

// check returns why a call may not go on.
func (g *gate) check(ctx context.Context) error {
	switch {
	case !g.Limited():
	case g.Closed():
		return opError(g.op, *g.addr, net.ErrClosed)
	case g.Expired(clock()):
		return opError(g.op, *g.addr, os.ErrDeadlineExceeded)
	}
	return ctx.Err()
}

func (g *gate) setDeadline(t time.Time) error {
	if g.Closed() {
		return opError("set", *g.addr, net.ErrClosed)
	}
	if t.IsZero() {
		g.SetDeadline(0)
	} else if left := time.Until(t); left > 0 {
		now := clock()
		g.SetDeadline(now.Add(min(left, engine.Never.Sub(now))))
	} else {
		g.Expire()
	}
	return nil
}

// deadlines is the part of net.Conn and net.PacketConn that they share.
type deadlines struct {
	node             *node
	reading, writing gate
	// waiting stops the calls that take a context instead of the deadlines.
	waiting gate
	// addr is what errors name.
	addr netip.AddrPort
}

func (d *deadlines) init(n *node, addr netip.AddrPort) {
	d.node, d.addr = n, addr
	d.reading.op, d.writing.op, d.waiting.op = "read", "write", "flush"
	d.reading.addr, d.writing.addr, d.waiting.addr = &d.addr, &d.addr, &d.addr
}

func (d *deadlines) closeGates() {
	d.reading.Close()
	d.writing.Close()
	d.waiting.Close()
}

// SetDeadline sets the read and the write deadline.
func (d *deadlines) SetDeadline(t time.Time) error { return d.setDeadline(t, &d.reading, &d.writing) }

// SetReadDeadline makes receiving calls, blocked or future, fail after t with an
// error that matches os.ErrDeadlineExceeded. The zero time removes it.
func (d *deadlines) SetReadDeadline(t time.Time) error { return d.setDeadline(t, &d.reading) }

// SetWriteDeadline does the same for sending calls. It does not limit Flush or Close.
func (d *deadlines) SetWriteDeadline(t time.Time) error { return d.setDeadline(t, &d.writing) }

func (d *deadlines) setDeadline(t time.Time, gates ...*gate) (err error) {
	d.node.Lock()
	defer d.node.Unlock()
	for _, g := range gates {
		err = g.setDeadline(t)
	}
	return err
}
