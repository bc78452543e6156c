package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/route/netinfo"
	"github.com/srcp/srcp/xsk"
)

const (
	// reconcileGap is the least time between two looks at the network. A busy host
	// changes some neighbour entry all the time.
	reconcileGap = 20 * time.Millisecond
	// reconcileAge is the most. It catches what the kernel does not announce: a
	// program that has been detached, a new number of queues.
	reconcileAge = time.Second
	// A failure to attach may have bounced the link, so the wait after one doubles,
	// from minRetry to maxRetry.
	minRetry, maxRetry = 250 * time.Millisecond, time.Minute
)

// servedInterface is an interface that the daemon was told to serve.
type servedInterface struct {
	name string
	// release gives up its reservation.
	release func()

	// These belong to the supervisor. failure is why the last try failed.
	retryWait time.Duration
	retryAt   time.Time
	failure   error

	// mu guards the rest, which only the supervisor writes. Holding it keeps
	// the egress open.
	mu     sync.Mutex
	egress *egress
	// trouble is why it is not being served, or "".
	trouble string
}

// egress is one attachment. Interfaces with the same carrier share it.
type egress struct {
	*portswitch.Switch
	// senders has one for each worker.
	senders []portswitch.Sender
	// closed is written under every worker's lock, and read under any.
	closed bool
}

func (iface *servedInterface) use(e *egress) {
	iface.mu.Lock()
	defer iface.mu.Unlock()
	iface.egress = e
}

func (d *Daemon) watchNetwork() error {
	d.addresses.Store(&addressSet{})
	return errors.Join(
		d.watchPolicies(),
		d.namespace.Watch(func() {
			d.changes.Add(1)
			select {
			case d.changed <- struct{}{}:
			default:
			}
		}))
}

func (d *Daemon) supervise() {
	for {
		select {
		case <-d.ctx.Done():
			return
		case <-d.changed:
		case <-time.After(reconcileAge):
		}
		d.reconcile()
		time.Sleep(reconcileGap)
	}
}

// reconcile brings the attachments and addresses in line with the kernel's.
func (d *Daemon) reconcile() {
	if d.policies.Load() == nil {
		d.readPolicies()
	}
	changed := d.readAddresses()
	for _, iface := range d.interfaces {
		before, trouble := iface.egress, ""
		if err := d.namespace.Do(func() error { return d.serve(iface) }); err != nil {
			trouble = err.Error()
		}
		if iface.egress == before && iface.trouble == trouble {
			continue
		}
		iface.mu.Lock()
		iface.trouble, changed = trouble, true
		iface.mu.Unlock()
		if e := iface.egress; trouble == "" {
			d.config.Logger.Info("serving", "interface", iface.name, "mode", e.Mode.String(), "zero_copy", e.ZeroCopy, "queues", len(e.Queues))
			if e != before && e.DriverRefusal != "" {
				d.config.Logger.Warn("using generic mode, which is slower than driver mode", "interface", iface.name, "reason", e.DriverRefusal)
			}
		} else {
			d.config.Logger.Warn("not serving, and will keep trying", "interface", iface.name, "reason", trouble)
		}
	}
	if changed {
		d.recordOffloads()
		d.changes.Add(1)
		d.registry.each((*client).signalChange)
	}
}

// serve attaches for iface if need be, and returns what stands in the way of using it.
func (d *Daemon) serve(iface *servedInterface) error {
	link, carrier, err := d.find(iface)
	if iface.egress != nil && (err != nil || !iface.egress.fits(carrier)) {
		d.withdraw(iface)
		link, carrier, err = d.find(iface)
	}
	switch {
	case err != nil:
		return err
	case !link.Up:
		// An attachment is kept meanwhile: making it may be what took the link down.
		return errors.New(link.Name + " is down")
	case iface.egress != nil:
		return nil
	}
	if i := slices.IndexFunc(d.interfaces, func(iface *servedInterface) bool { return iface.egress != nil && iface.egress.fits(carrier) }); i >= 0 {
		iface.use(d.interfaces[i].egress)
		return nil
	}
	if carrier.HasXDP {
		return fmt.Errorf("%s is busy: %w (bpftool net shows it)", carrier.Name, bpf.ErrOccupied)
	} else if time.Now().Before(iface.retryAt) {
		return iface.failure
	}
	if err := d.attach(iface, carrier); err != nil {
		iface.retryWait = min(cmp.Or(2*iface.retryWait, minRetry), maxRetry)
		iface.retryAt, iface.failure = time.Now().Add(iface.retryWait), fmt.Errorf("AF_XDP on %s: %w", carrier.Name, err)
		return iface.failure
	}
	iface.retryWait = 0
	return nil
}

func (d *Daemon) find(iface *servedInterface) (link, carrier netinfo.Link, err error) {
	if link, err = d.namespace.LinkByName(iface.name); err == nil {
		carrier, err = portswitch.Carrier(d.namespace, link)
	}
	return link, carrier, err
}

// fits reports whether link is still what e was made for.
func (e *egress) fits(link netinfo.Link) bool {
	queues, err := xsk.Queues(link.Name)
	return link.Index == e.Link.Index && !e.Detached() &&
		portswitch.MaxFrame(link) <= e.MaxFrame && (err != nil || queues == len(e.Queues))
}

func (d *Daemon) attach(iface *servedInterface, link netinfo.Link) error {
	s, err := portswitch.Open(d.namespace, link, portswitch.Options{Modes: d.config.Attach.Modes(link), BusyPoll: d.config.BusyPoll})
	if err != nil {
		return err
	}
	e := &egress{Switch: s}
	for i := range d.workers {
		e.senders = append(e.senders, s.Sender(i))
	}
	iface.use(e)
	for _, q := range s.Queues {
		if err := d.leastLoaded(func(w ipc.WorkerStatus) int { return w.Queues }).addQueue(q); err != nil {
			d.withdraw(iface)
			return err
		}
	}
	return nil
}

// withdraw takes iface's egress, if it has one, and closes it unless it is shared.
func (d *Daemon) withdraw(iface *servedInterface) {
	iface.mu.Lock()
	e := iface.egress
	iface.egress, iface.trouble = nil, cmp.Or(iface.trouble, iface.name+" has changed")
	iface.mu.Unlock()
	if e == nil || slices.ContainsFunc(d.interfaces, func(iface *servedInterface) bool { return iface.egress == e }) {
		return
	}
	for _, w := range d.workers {
		w.mu.Lock()
		w.forgetLocked(e)
	}
	e.closed = true
	for _, w := range d.workers {
		w.mu.Unlock()
	}
	if err := e.Close(); err != nil {
		d.config.Logger.Warn("a setting stays changed", "interface", iface.name, "reason", err)
	}
}

// slotSize fits the frames of every interface that is attached now.
func (d *Daemon) slotSize() int {
	size := ipc.SmallSlot
	for _, iface := range d.interfaces {
		iface.mu.Lock()
		if iface.egress != nil && iface.egress.MaxFrame > size {
			size = ipc.LargeSlot
		}
		iface.mu.Unlock()
	}
	return size
}
