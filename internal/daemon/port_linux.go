package daemon

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

var errNotOwner = errors.New("the client's socket does not hold the port at that address")

// port is one of a client's UDP sockets: the Request's, or one that it has added.
type port struct {
	passedSocket
	// hop is that of the latest Add. It belongs to portTable.mu.
	hop ipc.Hop

	// claims has one for each local address and egress in use, so nearly always
	// just one. It is replaced under mu, and read without.
	claims  atomic.Pointer[[]*claim]
	mu      sync.Mutex
	removed bool
}

func (p *port) listClaims() []*claim {
	if claims := p.claims.Load(); claims != nil {
		return *claims
	}
	return nil
}

// claimOn returns the claim that packets on r use, or nil.
func (p *port) claimOn(r *route) *claim {
	for _, c := range p.listClaims() {
		if c.serves(r) {
			return c
		}
	}
	return nil
}

// release ends the port's claims, and prevents new ones.
func (p *port) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removed = true
	for _, c := range p.listClaims() {
		c.release()
	}
}

// claim steers the packets for p at r's local address to the client, if the kernel
// would give them to p's socket.
func (c *client) claim(p *port, r *route, sockets *socketLookup) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	d, now := c.daemon, c.daemon.now()
	if old := p.claimOn(r); old != nil {
		if !old.held(sockets, now) {
			return errNotOwner
		}
		return old.steer(r.zone)
	}
	local, link := netip.AddrPortFrom(r.hop.Local, p.bound.Port()), int(r.hop.Link)
	if p.removed || !d.holds(local.Addr(), link) || !sockets.owns(p.cookie, local, link) {
		return errNotOwner
	}
	var kept []*claim
	for _, old := range p.listClaims() {
		// Comparing names also finds the claim on an egress that has been replaced.
		if old.local == local && old.egress.Link.Name == r.egress.Link.Name {
			old.release()
		} else if !old.released.Load() {
			kept = append(kept, old)
		}
	}
	// A user's dialled streams must not keep its listeners off the fast path. The
	// limit on clients bounds this exemption.
	if !d.steering.take(c.account, p == c.requestPort && len(kept) == 0) {
		return errSteeringShare
	}
	fresh := &claim{client: c, cookie: p.cookie, egress: r.egress, link: link, local: local}
	fresh.leaseEnd.Store(int64(now + lease))
	p.claims.Store(new(append(kept, fresh)))
	return fresh.steer(r.zone)
}

// portPage holds the ports whose numbers share a high byte.
type portPage [256]atomic.Pointer[port]

// portTable holds the ports that a client has added. The worker reads it without a lock.
type portTable struct {
	pages [256]atomic.Pointer[portPage]
	// count orders nothing.
	count atomic.Int32

	// mu guards byHop, and changes to the rest. No worker takes it.
	mu    sync.Mutex
	byHop map[ipc.Hop]map[*port]bool
}

func (t *portTable) get(number uint16) *port {
	if page := t.pages[number>>8].Load(); page != nil {
		return page[uint8(number)].Load()
	}
	return nil
}

// all yields the ports. The table may change meanwhile.
func (t *portTable) all(yield func(*port) bool) {
	for i := range t.pages {
		page := t.pages[i].Load()
		for j := 0; page != nil && j < len(page); j++ {
			if p := page[j].Load(); p != nil && !yield(p) {
				return
			}
		}
	}
}

func (t *portTable) setLocked(number uint16, p *port) {
	page := &t.pages[number>>8]
	if page.Load() == nil {
		page.Store(new(portPage))
	}
	page.Load()[uint8(number)].Store(p)
}

// moveLocked files p under hop, or under none if that is zero.
func (t *portTable) moveLocked(p *port, hop ipc.Hop) {
	if delete(t.byHop[p.hop], p); len(t.byHop[p.hop]) == 0 {
		delete(t.byHop, p.hop)
	}
	if p.hop = hop; hop == (ipc.Hop{}) {
		return
	}
	if t.byHop == nil {
		t.byHop = map[ipc.Hop]map[*port]bool{}
	}
	if t.byHop[hop] == nil {
		t.byHop[hop] = map[*port]bool{}
	}
	t.byHop[hop][p] = true
}

// on returns the ports that were last added with hop.
func (t *portTable) on(hop ipc.Hop) []*port {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.byHop[hop]))
}

// port returns the one that a descriptor's LocalPort names, or nil.
func (c *client) port(number uint16) *port {
	if p := c.ports.get(number); p != nil {
		return p
	}
	if number == 0 || number == c.socket.bound.Port() {
		return c.requestPort
	}
	return nil
}

// putPort records an Add. A new socket replaces the one that had its port number.
func (c *client) putPort(socket passedSocket, hop ipc.Hop) (*port, error) {
	if socket == c.socket {
		return c.requestPort, nil
	}
	t, number := &c.ports, socket.bound.Port()
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.get(number)
	if p == nil || p.passedSocket != socket {
		c.removePortLocked(p)
		if limit := c.daemon.maxPorts(); int(c.account.ports.Add(1)) > limit {
			c.account.ports.Add(-1)
			return nil, fmt.Errorf("user %s has reached the limit of %d added ports: close some, or see srcpd's --ports-per-user", c.who.User, limit)
		}
		p = &port{passedSocket: socket}
		t.setLocked(number, p)
		t.count.Add(1)
	}
	t.moveLocked(p, hop)
	return p, nil
}

// removePort does nothing if p is nil, or is not in the table any more.
func (c *client) removePort(p *port) {
	c.ports.mu.Lock()
	defer c.ports.mu.Unlock()
	c.removePortLocked(p)
}

func (c *client) removePortLocked(p *port) {
	t := &c.ports
	if p == nil || t.get(p.bound.Port()) != p {
		return
	}
	p.release()
	t.setLocked(p.bound.Port(), nil)
	t.moveLocked(p, ipc.Hop{})
	c.account.ports.Add(-1)
	t.count.Add(-1)
}
