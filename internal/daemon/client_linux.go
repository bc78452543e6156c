package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

// lookUpQueue is how many look-ups may wait for one client.
const lookUpQueue = 64

// client is one endpoint or listener, or all the dialled streams of one process.
type client struct {
	daemon  *Daemon
	conn    *net.UnixConn
	hangUp  context.CancelFunc
	who     ipc.Process
	account *account

	// These are set before any other goroutine knows the client.
	id     uint64
	since  time.Time
	socket passedSocket
	// requestPort is socket's, or nil if that is not bound.
	requestPort *port
	rings       *ipc.DaemonRings
	worker      *worker
	// lookUps and changed are work for lookUpRoutes.
	lookUps chan lookUp
	changed chan struct{}

	counters counters
	routes   routeTable
	ports    portTable
	// outbound belongs to the worker.
	outbound outbound

	// delivering guards rings.Out and inbound, and gone, after which they must not be touched.
	delivering sync.Mutex
	inbound    inbound
	gone       bool
}

// run attaches the client, serves it until it leaves, and frees all that it held.
func (c *client) run(ctx context.Context) (err error) {
	d := c.daemon
	if c.id, err = d.registry.admit(c.who, c.account); err != nil {
		return err
	}
	defer d.registry.leave(c.account)
	if c.rings, err = ipc.NewDaemonRings(d.slotSize()); err != nil {
		return err
	}
	defer c.rings.Close()
	c.since = time.Now()
	if c.socket.bound.Port() != 0 {
		c.requestPort = &port{passedSocket: c.socket}
	}
	c.lookUps, c.changed = make(chan lookUp, lookUpQueue), make(chan struct{}, 1)
	c.worker = d.leastLoaded(func(w ipc.WorkerStatus) int { return w.Clients })
	if err := c.worker.addClient(c); err != nil {
		return err
	}
	d.registry.list(c)
	defer d.registry.unlist(c)
	defer c.detach()

	welcome := ipc.Welcome{Interfaces: d.config.Interfaces, SlotSize: c.rings.SlotSize(), MaxPorts: d.maxPorts()}
	if err := c.rings.Share(func(fds ...int) error { return ipc.Send(c.conn, welcome, fds...) }); err != nil {
		return err
	}
	_ = c.conn.SetDeadline(time.Time{})
	var looking sync.WaitGroup
	var notifyErr error
	looking.Go(func() {
		notifyErr = c.lookUpRoutes(ctx)
		c.hangUp()
	})
	err = c.readMessages(ctx)
	c.hangUp()
	looking.Wait()
	if errors.Is(notifyErr, os.ErrDeadlineExceeded) {
		return errors.New("the client does not read its control socket")
	}
	return err
}

// readMessages serves PortChanges itself, so that they need not wait for look-ups.
func (c *client) readMessages(ctx context.Context) error {
	messages := ipc.NewClientReader(c.conn)
	for ctx.Err() == nil {
		m, fds, err := messages.Next()
		switch {
		case errors.Is(err, ipc.ErrNoDescriptors):
			closePassed(fds)
			c.daemon.registry.refusePort(c, fmt.Errorf("srcpd is %w", err))
		case err != nil:
			closePassed(fds)
			return err
		case m.Add != ipc.Hop{} && m.Remove == 0 && m.Hop == ipc.Hop{}:
			if err := c.addPort(m.Add, fds); err != nil {
				c.daemon.registry.refusePort(c, err)
			}
		case len(fds) == 0 && m.Remove != 0 && m.Add == ipc.Hop{} && m.Hop == ipc.Hop{}:
			c.removePort(c.ports.get(m.Remove))
		case len(fds) == 0 && m.PortChange == ipc.PortChange{} && wellFormed(m.Hop):
			select {
			case c.lookUps <- lookUp{hop: m.Hop, asked: true}:
			case <-ctx.Done():
			}
			continue
		default:
			closePassed(fds)
			return ipc.ErrMalformed
		}
		_ = c.account.portChanges.Wait(ctx) // It fails only once ctx has ended.
	}
	return nil
}

// wellFormed reports whether hop is one that a descriptor can name.
func wellFormed(hop ipc.Hop) bool {
	return hop.Local.IsValid() && hop.Remote.IsValid() && hop == new(ipc.Describe(hop, 0)).Hop()
}

func (c *client) notify(notice ipc.Notice) error {
	_ = c.conn.SetWriteDeadline(time.Now().Add(controlTimeout))
	return ipc.Send(c.conn, notice)
}

// signalChange never blocks.
func (c *client) signalChange() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// detach returns once no worker can touch the client's memory.
func (c *client) detach() {
	c.worker.removeClient(c)
	for p := range c.ports.all {
		c.removePort(p)
	}
	if c.requestPort != nil {
		c.requestPort.release()
	}
	c.delivering.Lock()
	defer c.delivering.Unlock()
	c.gone = true
}
