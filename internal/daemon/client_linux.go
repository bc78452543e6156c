package daemon

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

// lookUpQueue is how many look-ups may wait for one client.
const lookUpQueue = 64

// client is one endpoint, listener or dialled stream.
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
	rings  *ipc.DaemonRings
	worker *worker
	// lookUps and changed are work for lookUpRoutes.
	lookUps chan lookUp
	changed chan struct{}

	counters counters
	routes   routeTable
	// claims belongs to lookUpRoutes.
	claims map[claimKey]*claim
	// outbound belongs to the worker.
	outbound outbound

	// delivering guards rings.Out, and gone, after which it must not be touched.
	delivering sync.Mutex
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
	c.since, c.claims = time.Now(), map[claimKey]*claim{}
	c.lookUps, c.changed = make(chan lookUp, lookUpQueue), make(chan struct{}, 1)
	c.worker = d.leastLoaded(func(w ipc.WorkerStatus) int { return w.Clients })
	if err := c.worker.addClient(c); err != nil {
		return err
	}
	d.registry.list(c)
	defer d.registry.unlist(c)
	defer c.detach()

	welcome := ipc.Welcome{Interfaces: d.config.Interfaces, SlotSize: c.rings.SlotSize()}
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
	err = c.readHops(ctx)
	c.hangUp()
	looking.Wait()
	if errors.Is(notifyErr, os.ErrDeadlineExceeded) {
		return errors.New("the client does not read its control socket")
	}
	return err
}

func (c *client) readHops(ctx context.Context) error {
	for {
		hop, fds, err := ipc.ReceiveFiles[ipc.Hop](c.conn)
		if closePassed(fds); err != nil {
			return err
		}
		if len(fds) > 0 || !hop.Local.IsValid() || !hop.Remote.IsValid() || hop != new(ipc.Describe(hop, 0)).Hop() {
			return ipc.ErrMalformed
		}
		select {
		case c.lookUps <- lookUp{hop: hop, asked: true}:
		case <-ctx.Done():
			return nil
		}
	}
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
	for _, claim := range c.claims {
		claim.release()
	}
	c.delivering.Lock()
	defer c.delivering.Unlock()
	c.gone = true
}
