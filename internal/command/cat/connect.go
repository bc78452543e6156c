package cat

import (
	"context"
	"errors"
	"fmt"

	"github.com/srcp/srcp/srcp"
)

// connect is the client.
func (c *command) connect(ctx context.Context) error {
	conn, err := c.dial(ctx)
	if err != nil {
		return err
	}
	c.note(fmt.Sprintf("connected to %v from %v", conn.RemoteAddr(), conn.LocalAddr()))
	if c.exec == "" {
		return newExchange(c, conn).run(ctx)
	}
	err = c.runCommand(ctx, conn)
	awaitFarewell(ctx, conn, abortTime)
	c.stats = conn.Stats()
	return err
}

func (c *command) dial(ctx context.Context) (conn *srcp.Conn, err error) {
	err = c.reach(ctx, c.target.ports[0], func(ctx context.Context, address string) (err error) {
		conn, err = srcp.Dial(ctx, address, c.config)
		return err
	})
	return conn, err
}

// reach makes one attempt on a port of the target, within -w.
func (c *command) reach(ctx context.Context, port uint16, attempt func(ctx context.Context, address string) error) error {
	address := c.target.address(port)
	if c.idleLimit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.idleLimit, fmt.Errorf("%s: %w: no answer within %v (-w)", address, srcp.ErrPeerTimeout, c.idleLimit))
		defer cancel()
	}
	err := attempt(ctx, address)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// scanPorts is -z. As in netcat, one listener is enough for success.
func (c *command) scanPorts(ctx context.Context) error {
	probe := func(ctx context.Context, address string) error { return srcp.Probe(ctx, address, c.config) }
	found := false
	for _, port := range c.target.ports {
		err := c.reach(ctx, port, probe)
		switch {
		case err == nil:
			found = true
			c.note(fmt.Sprintf("connection to %s succeeded", c.target.address(port)))
		case len(c.target.ports) == 1 || !concernsOnePort(err):
			return err
		default:
			c.note(explain(err))
		}
	}
	if !found {
		return fmt.Errorf("%s: none of the %d ports took a connection", c.target.host, len(c.target.ports))
	}
	return nil
}

// concernsOnePort reports whether another port might fare better.
func concernsOnePort(err error) bool {
	_, fromPeer := errors.AsType[*srcp.PeerError](err)
	return fromPeer || errors.Is(err, srcp.ErrPeerTimeout)
}
