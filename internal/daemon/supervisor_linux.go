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

// uplink is an interface that the daemon was told to serve.
type uplink struct {
	name string
	// release gives up its reservation.
	release func()

	// These belong to the supervisor. failure is why the last try failed.
	retryWait time.Duration
	retryAt   time.Time
	failure   error

	// mu guards the rest, which only the supervisor writes. Holding it keeps
	// the outlet open.
	mu     sync.Mutex
	outlet *outlet
	// trouble is why it is not being served, or "".
	trouble string
}

// outlet is one attachment. Uplinks with the same carrier share it.
type outlet struct {
	*portswitch.Switch
	// senders has one for each worker.
	senders []portswitch.Sender
	// closed is written under every worker's lock, and read under any.
	closed bool
}

func (u *uplink) use(o *outlet) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.outlet = o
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
	news := d.readAddresses()
	for _, u := range d.uplinks {
		before, trouble := u.outlet, ""
		if err := d.namespace.Do(func() error { return d.serve(u) }); err != nil {
			trouble = err.Error()
		}
		if u.outlet == before && u.trouble == trouble {
			continue
		}
		u.mu.Lock()
		u.trouble, news = trouble, true
		u.mu.Unlock()
		if o := u.outlet; trouble == "" {
			d.config.Logger.Info("serving", "interface", u.name, "mode", o.Mode.String(), "zero_copy", o.ZeroCopy, "queues", len(o.Queues))
			if o != before && o.DriverRefusal != "" {
				d.config.Logger.Warn("using generic mode, which is slower than driver mode", "interface", u.name, "reason", o.DriverRefusal)
			}
		} else {
			d.config.Logger.Warn("not serving, and will keep trying", "interface", u.name, "reason", trouble)
		}
	}
	if news {
		d.recordOffloads()
		d.changes.Add(1)
		d.registry.each((*client).tellOfNews)
	}
}

// serve attaches for u if need be, and returns what stands in the way of using it.
func (d *Daemon) serve(u *uplink) error {
	link, carrier, err := d.find(u)
	if u.outlet != nil && (err != nil || !u.outlet.fits(carrier)) {
		d.withdraw(u)
		link, carrier, err = d.find(u)
	}
	switch {
	case err != nil:
		return err
	case !link.Up:
		// An attachment is kept meanwhile: making it may be what took the link down.
		return errors.New(link.Name + " is down")
	case u.outlet != nil:
		return nil
	}
	if i := slices.IndexFunc(d.uplinks, func(u *uplink) bool { return u.outlet != nil && u.outlet.fits(carrier) }); i >= 0 {
		u.use(d.uplinks[i].outlet)
		return nil
	}
	if carrier.HasXDP {
		return fmt.Errorf("%s is busy: %w (bpftool net shows it)", carrier.Name, bpf.ErrOccupied)
	} else if time.Now().Before(u.retryAt) {
		return u.failure
	}
	if err := d.attach(u, carrier); err != nil {
		u.retryWait = min(cmp.Or(2*u.retryWait, minRetry), maxRetry)
		u.retryAt, u.failure = time.Now().Add(u.retryWait), fmt.Errorf("AF_XDP on %s: %w", carrier.Name, err)
		return u.failure
	}
	u.retryWait = 0
	return nil
}

func (d *Daemon) find(u *uplink) (link, carrier netinfo.Link, err error) {
	if link, err = d.namespace.LinkByName(u.name); err == nil {
		carrier, err = portswitch.Carrier(d.namespace, link)
	}
	return link, carrier, err
}

// fits reports whether link is still what o was made for.
func (o *outlet) fits(link netinfo.Link) bool {
	queues, err := xsk.Queues(link.Name)
	return link.Index == o.Link.Index && !o.Detached() &&
		portswitch.MaxFrame(link) <= o.MaxFrame && (err != nil || queues == len(o.Queues))
}

func (d *Daemon) attach(u *uplink, link netinfo.Link) error {
	s, err := portswitch.Open(d.namespace, link, portswitch.Options{Modes: d.config.Attach.Modes(link), BusyPoll: d.config.BusyPoll})
	if err != nil {
		return err
	}
	o := &outlet{Switch: s}
	for i := range d.workers {
		o.senders = append(o.senders, s.Sender(i))
	}
	u.use(o)
	for _, q := range s.Queues {
		if err := d.leastLoaded(func(w ipc.WorkerStatus) int { return w.Queues }).addQueue(q); err != nil {
			d.withdraw(u)
			return err
		}
	}
	return nil
}

// withdraw takes u's outlet, if it has one, and closes it unless it is shared.
func (d *Daemon) withdraw(u *uplink) {
	u.mu.Lock()
	o := u.outlet
	u.outlet, u.trouble = nil, cmp.Or(u.trouble, u.name+" has changed")
	u.mu.Unlock()
	if o == nil || slices.ContainsFunc(d.uplinks, func(u *uplink) bool { return u.outlet == o }) {
		return
	}
	for _, w := range d.workers {
		w.mu.Lock()
		w.forgetLocked(o)
	}
	o.closed = true
	for _, w := range d.workers {
		w.mu.Unlock()
	}
	if err := o.Close(); err != nil {
		d.config.Logger.Warn("a setting stays changed", "interface", u.name, "reason", err)
	}
}

// slotSize fits the frames of every interface that is attached now.
func (d *Daemon) slotSize() int {
	size := ipc.SmallSlot
	for _, u := range d.uplinks {
		u.mu.Lock()
		if u.outlet != nil && u.outlet.MaxFrame > size {
			size = ipc.LargeSlot
		}
		u.mu.Unlock()
	}
	return size
}
