package cat

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"

	"github.com/srcp/srcp/srcp"
)

// maxCommands is how many run at once. Further peers wait their turn.
const maxCommands = 256

// carries reports whether connections go to other programs, and not to the standard files.
func (o *options) carries() bool { return o.exec != "" || o.toTCP != "" || o.fromTCP.ports != nil }

func (o *options) loopback() string {
	if o.config.IPVersion == 6 {
		return "::1"
	}
	return "127.0.0.1"
}

// keepsStrangersOut reports whether a peer needs a key or a certificate. Without authorities, any client may come.
func (c *command) keepsStrangersOut() bool {
	used := c.config.WithSecurityDefaults()
	return used.KeyFile != "" || used.CAFile != ""
}

// serveOthers is a listener with --exec or --to-tcp. A signal is its ordinary end.
func (c *command) serveOthers(ctx context.Context) error {
	if c.target.host == "" && !c.keepsStrangersOut() {
		c.target.host = c.loopback()
		c.console.say("only this machine can connect, since anyone could otherwise: give --key-file or --ca-file, or an address such as 0.0.0.0")
	}
	listener, err := c.openListener()
	if err != nil {
		return err
	}
	defer listener.Close()
	defer func() { c.stats = listener.Stats() }()
	handle, places := c.forwardToTCP, make(chan struct{}, srcp.DefaultMaxPeers)
	if c.exec != "" {
		handle, places = c.runCommand, make(chan struct{}, maxCommands)
	}
	var running sync.WaitGroup
	defer running.Wait()
	for {
		select {
		case places <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
		conn, err := c.accept(ctx, listener)
		switch {
		case err == nil && !c.keepOpen:
			_ = listener.Close()
			defer awaitFarewell(ctx, conn, abortTime)
			return handle(ctx, conn)
		case err == nil:
			running.Go(func() {
				c.reportOne(ctx, conn.RemoteAddr(), handle(ctx, conn))
				<-places
				awaitFarewell(ctx, conn, abortTime)
			})
		case ctx.Err() != nil && c.keepOpen:
			return nil
		case ctx.Err() != nil:
			return err
		default:
			c.console.say(explain(err))
			<-places
		}
	}
}

// reportOne tells of one connection's failure among many. Resets are the programs' own business, unless -v is given.
func (c *command) reportOne(ctx context.Context, from net.Addr, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	say := c.console.say
	if c.exec == "" && (errors.Is(err, srcp.ErrAborted) || errors.Is(err, srcp.ErrPeerClosed) || isLocalReset(err)) {
		say = c.note
	}
	say(fmt.Sprintf("connection from %v: %s", from, explain(err)))
}

func isLocalReset(err error) bool {
	return isLocal(err) && (errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE))
}
