package route

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/srcp/srcp/internal/medium/xdp"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// host is what the Tables of one network namespace share.
type host struct {
	namespace *netinfo.Namespace
	// users belongs to hosts.mu.
	users int
	// generation grows with every change to links, routes, neighbours and IPsec
	// policies, once a fast path is in use. It only tells an Entry to look again.
	generation atomic.Uint64

	// watchRoutes and watchIPsec start to keep generation, once. Only the second
	// needs a privilege.
	watchRoutes, watchIPsec func() error

	// watching is set once both have. It only allows lookups to be shared.
	watching atomic.Bool
	lookups  lookups

	interfaces *xdp.Interfaces
}

var hosts = struct {
	mu   sync.Mutex
	byID map[netinfo.ID]*host
}{byID: map[netinfo.ID]*host{}}

// openHost returns the host of the calling thread's namespace. Where the kernel cannot be
// asked about that, the host is the caller's own, and each look-up fails with the cause.
func openHost() *host {
	id, err := netinfo.CurrentID()
	if err != nil {
		return newHost(netinfo.Unavailable(err))
	}
	hosts.mu.Lock()
	defer hosts.mu.Unlock()
	if h := hosts.byID[id]; h != nil {
		h.users++
		return h
	}
	namespace, err := netinfo.Open()
	if err != nil {
		return newHost(netinfo.Unavailable(err))
	}
	hosts.byID[id] = newHost(namespace)
	return hosts.byID[id]
}

func newHost(namespace *netinfo.Namespace) *host {
	h := &host{namespace: namespace, users: 1, interfaces: xdp.NewInterfaces(namespace)}
	h.watchRoutes, h.watchIPsec = h.watcher(namespace.Watch), h.watcher(namespace.WatchIPsec)
	return h
}

// watcher returns a function that calls watch until that has succeeded.
func (h *host) watcher(watch func(changed func()) error) func() error {
	var mu sync.Mutex
	var watching bool
	return func() (err error) {
		mu.Lock()
		defer mu.Unlock()
		if !watching {
			err = watch(func() { h.generation.Add(1) })
			watching = err == nil
		}
		return err
	}
}

func (h *host) retain() {
	hosts.mu.Lock()
	defer hosts.mu.Unlock()
	h.users++
}

func (h *host) release() {
	hosts.mu.Lock()
	defer hosts.mu.Unlock()
	if h.users--; h.users == 0 {
		delete(hosts.byID, h.namespace.ID())
		_ = h.namespace.Close()
	}
}

// watchAll starts to keep generation, for a fast path that is in this process.
func (h *host) watchAll() error {
	err := errors.Join(h.watchRoutes(), h.watchIPsec())
	h.watching.Store(err == nil)
	return err
}
