// Package daemon is the core of srcpd. It moves packets between AF_XDP and each
// client's rings, and nothing else: the protocol stays in the clients.
//
// Three kinds of goroutine share the work:
//
//   - Workers move packets. They wait for nobody, and never ask netlink for a route.
//   - The supervisor keeps the interfaces attached.
//   - Each client has two, one for its messages and one for its look-ups.
//
// No client is trusted. Every index, length and address in shared memory is
// checked, and the kernel is asked again and again whose port it is.
package daemon

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// Daemon serves the network namespace in which it was started.
type Daemon struct {
	config     Config
	started    time.Time
	namespace  *netinfo.Namespace
	control    *controlSocket
	workers    []*worker
	interfaces []*servedInterface
	registry   registry
	steering   steeringQuota
	deferrals  deferrals
	// sockets serves the clients' goroutines. Each worker has its own.
	sockets *socketLookup

	// changes grows with every change to links, addresses, routes and neighbours,
	// and policyChanges with those to IPsec. They only mark look-ups as old.
	changes, policyChanges atomic.Uint64
	// changed wakes the supervisor, who keeps addresses up to date.
	changed   chan struct{}
	addresses atomic.Pointer[addressSet]
	// policies is nil while they are unknown. readingPolicies keeps an older
	// reading from replacing a newer.
	policies        atomic.Pointer[netinfo.Policies]
	readingPolicies sync.Mutex

	// ctx ends at Close.
	ctx        context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup
	// connections are the goroutines of connections.
	connections sync.WaitGroup
}

// Start attaches to the interfaces that allow it, and returns once clients can
// connect. It keeps trying the others. It fails for want of privileges, and if
// another daemon has the socket or one of the interfaces.
//
// Give the runtime a processor more than there are workers: a busy one keeps its own.
func Start(config Config) (*Daemon, error) {
	d := &Daemon{config: config, started: time.Now(), changed: make(chan struct{}, 1)}
	d.registry.init(&d.config)
	d.ctx, d.stop = context.WithCancel(context.Background())
	// Sockets belong to the namespace of the thread that opens them.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.start(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Daemon) start() (err error) {
	if err := portswitch.CheckPrivileges(); err != nil {
		return fmt.Errorf("%w; srcpd check lists all that is missing", err)
	}
	if d.namespace, err = netinfo.Open(); err != nil {
		return err
	}
	for _, name := range d.config.Interfaces {
		iface := &servedInterface{name: name}
		if iface.release, err = reserve(name); err != nil {
			return err
		}
		d.interfaces = append(d.interfaces, iface)
	}
	if d.control, err = lockControlSocket(&d.config); err != nil {
		return err
	}
	if err := d.restoreOffloads(); err != nil {
		d.config.Logger.Warn("offloads that the last srcpd turned off may still be off", "reason", err)
	}
	d.recordOffloads()
	if d.sockets, err = newSocketLookup(); err != nil {
		return err
	}
	if err := d.startWorkers(); err != nil {
		return err
	}
	if err := d.watchNetwork(); err != nil {
		return err
	}
	d.reconcile()
	if err := d.control.open(); err != nil {
		return err
	}
	d.goroutines.Go(d.supervise)
	d.goroutines.Go(d.acceptClients)
	return nil
}

// Close sends the clients to UDP, detaches, and removes the socket.
func (d *Daemon) Close() {
	d.stop()
	if d.control != nil {
		d.control.stopAccepting()
	}
	for _, w := range d.workers {
		w.interrupt()
	}
	d.goroutines.Wait()
	d.awaitClients()
	for _, iface := range d.interfaces {
		d.withdraw(iface)
		iface.release()
	}
	for _, w := range d.workers {
		w.close()
	}
	if d.sockets != nil {
		d.sockets.close()
	}
	if d.control != nil {
		d.recordOffloads()
		d.control.unlock()
	}
	if d.namespace != nil {
		_ = d.namespace.Close()
	}
}

// awaitClients gives up on a goroutine that is stuck closing what its client sent,
// such as a file on a frozen mount. With the workers gone, it can move no packet.
func (d *Daemon) awaitClients() {
	gone := make(chan struct{})
	go func() {
		d.connections.Wait()
		close(gone)
	}()
	select {
	case <-gone:
	case <-time.After(time.Second):
	}
}

// instant is a time on the monotonic clock, small enough to be atomic.
type instant = time.Duration

func (d *Daemon) now() instant { return time.Since(d.started) }
