package daemon

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

// sweepInterval is how long a port can outlast its socket, if no Remove comes.
const sweepInterval = 5 * time.Second

// maxPorts is how many one user may add. The steering map would give it no more.
func (d *Daemon) maxPorts() int { return min(d.config.PortsPerUser, steeringEntries/2) }

// addPort serves an Add, and closes its descriptors. It never waits for a route:
// if the hop has none yet, steerPorts finishes the work.
func (c *client) addPort(hop ipc.Hop, fds []int) error {
	if len(fds) != 1 || !wellFormed(hop) {
		closePassed(fds)
		return errors.New("a port must come with a hop and one UDP socket")
	}
	d := c.daemon
	socket, err := d.inspect(fds[0])
	if err != nil {
		closePassed(fds)
		return err
	}
	ipc.CloseAll(fds) // A UDP socket never lingers.
	if socket.bound.Port() == 0 {
		return errors.New("the socket must be bound")
	}
	// The list of addresses can be a moment behind. Only then is netlink asked.
	if addr := socket.bound.Addr(); !addr.IsUnspecified() && !d.holds(addr, int(hop.Link)) {
		if !c.account.lookUps.Allow() {
			return foreignAddress(addr)
		} else if err := d.checkAddress(addr); err != nil {
			return err
		}
	}
	p, err := c.putPort(socket, hop)
	if err != nil {
		return err
	}
	r := c.routes.get(hop)
	if r == nil || r.stale(d, d.now()) {
		c.refresh(hop)
	}
	if r != nil && r.egress != nil {
		c.steerPort(p, r)
	}
	return nil
}

// steerPorts serves the ports that were added with r's hop, once it has a new egress.
func (c *client) steerPorts(r *route) {
	for _, p := range c.ports.on(r.hop) {
		c.steerPort(p, r)
	}
}

func (c *client) steerPort(p *port, r *route) {
	switch err := c.claim(p, r, c.daemon.sockets); {
	case err == nil:
	case errors.Is(err, net.ErrClosed):
		// The egress is being replaced, and the next route brings the port back here.
	case c.dropIfClosed(p):
		// A short stream can be over before its Add is read.
	default:
		c.daemon.registry.refusePort(c, fmt.Errorf("port %d at %v: %w", p.bound.Port(), r.hop.Local, err))
	}
}

// dropIfClosed removes p if its socket has gone, or has given up its port.
func (c *client) dropIfClosed(p *port) bool {
	if c.daemon.sockets.owns(p.cookie, p.bound, p.device) {
		return false
	}
	c.removePort(p)
	return true
}

// sweepPorts removes the ports whose sockets have gone without a Remove.
func (c *client) sweepPorts() {
	for p := range c.ports.all {
		c.dropIfClosed(p)
	}
}
