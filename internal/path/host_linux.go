//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/route/netinfo"
)

// lingerTime is how long a dialled stream's attachment outlasts it. Attaching
// takes some 50 ms, which a client that dials in a loop would pay every time.
const lingerTime = 200 * time.Millisecond

// host is what the Sets of one network namespace share.
type host struct {
	namespace *netinfo.Namespace
	// users belongs to hosts.mu.
	users int
	// generation grows with every change to links, routes, neighbours and IPsec
	// policies, once a fast path is in use. It only tells a hop to look again.
	generation atomic.Uint64

	// watchRoutes and watchIPsec start to keep generation, once. Only the second
	// needs a privilege.
	watchRoutes, watchIPsec func() error

	// watching is set once both have. It only allows lookups to be shared.
	watching atomic.Bool
	lookups  lookups

	// mu is held while attaching, which takes tens of milliseconds.
	mu          sync.Mutex
	attachments map[int]*attachment // by interface index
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
	h := &host{namespace: namespace, users: 1, attachments: map[int]*attachment{}}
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

func (h *host) release() {
	hosts.mu.Lock()
	defer hosts.mu.Unlock()
	if h.users--; h.users == 0 {
		delete(hosts.byID, h.namespace.ID())
		_ = h.namespace.Close()
	}
}

// attach returns the interface's attachment, making it if this is its first user.
func (h *host) attach(link netinfo.Link, config *Config) (*attachment, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	a := h.attachments[link.Index]
	if a != nil && a.Detached() {
		_ = a.suspension.resume() // It can only fail, but that gives up the reservation.
		a = nil
	}
	if a == nil {
		// The caller's look may have caught a program of ours that has since gone.
		link, err := h.namespace.LinkByIndex(link.Index)
		if err != nil {
			return nil, err
		}
		err = h.namespace.Do(func() (err error) {
			a, err = openAttachment(h.namespace, link, config)
			return err
		})
		if err != nil {
			return nil, err
		}
		if err := errors.Join(h.watchRoutes(), h.watchIPsec()); err != nil {
			a.close()
			return nil, err
		}
		h.watching.Store(true)
		h.attachments[link.Index] = a
	}
	a.suspension.activate(1)
	if config.insistsOnProgram() {
		// A new attachment has nothing to resume, so a failure leaves none without users.
		if err := a.suspension.forbid(); err != nil {
			a.suspension.activate(-1)
			return nil, err
		}
	}
	a.users++
	return a, nil
}

func (h *host) detach(a *attachment) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if a.users--; a.users == 0 {
		if h.attachments[a.Link.Index] == a {
			delete(h.attachments, a.Link.Index)
		}
		a.close()
	}
}
