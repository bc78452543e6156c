package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/medium/xdp/frame"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/route/netinfo"
)

const (
	// A route that is in use is looked up again after a change to the network, but
	// no sooner than refreshGap, and in any case after refreshAge.
	refreshGap, refreshAge = 20 * time.Millisecond, 2 * time.Second
	// maxRoutes is the most that are kept for one client: a peer on each host, at
	// the library's default limit. They take 5 MiB.
	maxRoutes = 16384
)

// route is the outcome of one look-up. Only replaced changes afterwards.
type route struct {
	hop     ipc.Hop
	verdict ipc.Verdict
	// egress is nil if the daemon does not carry the hop's packets.
	egress *egress
	// zone names the hop's link, and flow lacks only the source port.
	zone string
	flow frame.Flow

	at                     instant
	changes, policyChanges uint64
	// replaced tells the worker to drop its pointer, and orders nothing.
	replaced atomic.Bool
}

// stale reports whether r is due for another look-up.
func (r *route) stale(d *Daemon, now instant) bool {
	age := now - r.at
	return age >= refreshAge || age >= refreshGap && r.changes != d.changes.Load()
}

// routeTable is a cache: a packet for a hop that is missing is dropped, and starts
// a look-up.
type routeTable struct {
	mu    sync.Mutex
	byHop map[ipc.Hop]*route
	// queued holds the hops that the worker has already asked for.
	queued map[ipc.Hop]bool
}

func (t *routeTable) get(hop ipc.Hop) *route {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byHop[hop]
}

// put returns the route that r replaces, if any.
func (t *routeTable) put(r *route) (old *route) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byHop == nil {
		t.byHop = map[ipc.Hop]*route{}
	}
	if old = t.byHop[r.hop]; old != nil {
		old.replaced.Store(true)
	} else if len(t.byHop) >= maxRoutes {
		for hop, victim := range t.byHop {
			victim.replaced.Store(true)
			delete(t.byHop, hop)
			break
		}
	}
	t.byHop[r.hop] = r
	delete(t.queued, r.hop)
	return old
}

// lookUp is a request for a route. If the client asked, it is always answered.
type lookUp struct {
	hop   ipc.Hop
	asked bool
}

// refresh is the worker's request for a look-up. It never blocks, and may be lost.
func (c *client) refresh(hop ipc.Hop) {
	t := &c.routes
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queued[hop] {
		return
	}
	select {
	case c.lookUps <- lookUp{hop: hop}:
		if t.queued == nil {
			t.queued = map[ipc.Hop]bool{}
		}
		t.queued[hop] = true
	default:
	}
}

// lookUpRoutes runs until ctx ends, or a Notice cannot be sent. It also sweeps the ports.
func (c *client) lookUpRoutes(ctx context.Context) (err error) {
	sweep := time.NewTicker(sweepInterval)
	defer sweep.Stop()
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-sweep.C:
			c.sweepPorts()
		case <-c.changed:
			if c.rings.SlotSize() < c.daemon.slotSize() {
				// The client attaches again by itself, and gets slots for jumbo frames.
				return nil
			}
			err = c.notify(ipc.Notice{})
		case l := <-c.lookUps:
			if err := c.account.lookUps.Wait(ctx); err != nil {
				return err
			}
			r := c.lookUp(l.hop)
			old := c.routes.put(r)
			if r.egress != nil && (old == nil || old.egress != r.egress) {
				c.steerPorts(r)
			}
			if l.asked || old == nil || old.verdict != r.verdict {
				err = c.notify(ipc.Notice{Hop: r.hop, Verdict: r.verdict})
			}
		}
	}
	return err
}

// lookUp decides from the kernel's tables alone. The client's word for the link
// must agree, because routing rules can treat its user differently from ours.
func (c *client) lookUp(hop ipc.Hop) *route {
	d := c.daemon
	r := &route{hop: hop, at: d.now(), changes: d.changes.Load(), policyChanges: d.policyChanges.Load()}
	if !d.holds(hop.Local, int(hop.Link)) {
		return r.refuse(fmt.Sprintf("%v is not an address of this host", hop.Local))
	}
	way, err := d.namespace.Route(hop.Local, hop.Remote.WithZone(strconv.Itoa(int(hop.Link))))
	if err != nil {
		return r.refuse(err.Error())
	}
	if obstacle := portswitch.Obstacle(d.namespace, way, hop.Local, hop.Remote); obstacle != "" {
		return r.refuse(obstacle)
	}
	if way.Link.Index != int(hop.Link) {
		return r.refuse("srcpd's own route to the peer is through " + way.Link.Name)
	}
	e, trouble := d.egressFor(way)
	if e == nil {
		r.verdict.Unserved = true
		return r.refuse(trouble)
	}
	r.egress, r.zone = e, way.Link.Name
	if c.requestPort != nil {
		if err = c.claim(c.requestPort, r, d.sockets); errors.Is(err, errNotOwner) {
			err = fmt.Errorf("the client's socket does not hold %v", netip.AddrPortFrom(hop.Local, c.socket.bound.Port()))
		}
	}
	if err == nil {
		r.flow, err = portswitch.Flow(d.namespace, way, hop.Local, hop.Remote)
	}
	if err != nil {
		return r.refuse(err.Error())
	}
	headers := frame.NewTemplate(r.flow)
	maxSize := min(min(way.MTU+frame.EthernetLen, e.MaxFrame)-headers.HeaderLen(), c.rings.SlotSize())
	r.verdict = ipc.Verdict{MaxSize: maxSize, ZeroCopy: e.ZeroCopy, Reason: "srcpd, with " + e.String()}
	return r
}

func (r *route) refuse(reason string) *route {
	r.egress, r.verdict.Reason = nil, reason
	return r
}

// egressFor returns the egress through which a route's frames pass, or else why
// there is none.
func (d *Daemon) egressFor(way netinfo.Route) (*egress, string) {
	carrier, err := portswitch.Carrier(d.namespace, way.Link)
	if err != nil {
		return nil, err.Error()
	}
	// A bridge's port can have driver mode, for the peers that are behind it.
	var port int
	if carrier.Kind == "bridge" {
		if mac, known, _ := d.namespace.Neighbour(way.Link.Index, way.NextHop); known {
			port = d.namespace.BridgePort(carrier.Index, mac)
		}
	}
	reason := fmt.Sprintf("the peer is reached through %s, which srcpd does not serve: start it with --iface %[1]s", way.Link.Name)
	for _, iface := range d.interfaces {
		iface.mu.Lock()
		e, trouble := iface.egress, iface.trouble
		iface.mu.Unlock()
		if e != nil && trouble == "" && (e.Link.Index == carrier.Index || e.Link.Index == port) {
			return e, ""
		}
		if iface.name == way.Link.Name || iface.name == carrier.Name {
			reason = fmt.Sprintf("srcpd is not serving %s: %s", iface.name, cmp.Or(trouble, "it is attaching"))
		}
	}
	return nil, reason
}
