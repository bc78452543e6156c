package cat

import (
	"cmp"
	"context"
	"fmt"

	"github.com/srcp/srcp/srcp"
)

// serve is the listener.
func (c *command) serve(ctx context.Context) error {
	listener, err := c.openListener()
	if err != nil {
		return err
	}
	defer listener.Close()
	if c.keepOpen {
		return c.serveInTurn(ctx, listener)
	}
	conn, err := c.accept(ctx, listener)
	if err != nil {
		return err
	}
	// Other senders are refused, rather than left waiting for a turn that never comes.
	_ = listener.Close()
	return newExchange(c, conn).run(ctx)
}

func (c *command) openListener() (*srcp.Listener, error) {
	listener, err := srcp.ListenStream(c.target.address(c.target.ports[0]), c.config)
	if err == nil {
		c.note(fmt.Sprintf("listening on %v", listener.AddrPort()))
	}
	return listener, err
}

// serveInTurn is -k. The listener holds the queue.
func (c *command) serveInTurn(ctx context.Context, listener *srcp.Listener) error {
	defer func() { c.stats = listener.Stats() }()
	for {
		conn, err := c.accept(ctx, listener)
		if err != nil {
			return err
		}
		if err := conn.Err(); err != nil {
			// It failed while it waited, and may try again: keep its fragment out.
			c.console.say(explain(err))
			_ = conn.Close()
			continue
		}
		x := newExchange(c, conn)
		if err := x.run(ctx); isStdioError(err) || ctx.Err() != nil {
			return cmp.Or(context.Cause(ctx), err)
		} else if err != nil {
			c.console.say(explain(err))
			c.input.rewind.Store(true)
		}
		// A failed sender's last write must not land among the next one's.
		if err := x.awaitOutput(ctx); err != nil {
			return err
		}
	}
}

func (c *command) accept(ctx context.Context, listener *srcp.Listener) (*srcp.Conn, error) {
	conn, err := listener.AcceptConn(ctx)
	if err != nil {
		c.stats = listener.Stats()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	c.note(fmt.Sprintf("connection from %v", conn.RemoteAddr()))
	return conn, nil
}
