package route

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/medium/epoll"
	"github.com/srcp/srcp/internal/medium/srcpd"
	"github.com/srcp/srcp/internal/medium/udp"
	"github.com/srcp/srcp/internal/medium/xdp"
)

// spareEntries is how many Entries are kept without users, so that a client that dials in a
// loop finds its route ready.
const spareEntries = 32

// Owner is the data plane that a Table serves. The Table calls it without the driver's lock.
type Owner interface {
	medium.Handler
	// AddMedium comes before any Route that uses m.
	AddMedium(m medium.Medium)
	// RemoveMedium returns once m is no longer in use, whatever Routes still name it.
	RemoveMedium(m medium.Medium)
	// Rerouted says that Routes have become Settled.
	Rerouted()
}

// Table is one driver's routes and media. It is safe for concurrent use.
//
// Locks are taken in this order: control, activity, the driver's, mu.
type Table struct {
	config Config
	host   *host
	// socket is the endpoint's. For dialled streams it is an unbound one, which stands for theirs.
	socket *udp.Socket
	owner  Owner
	// link is nil if the mode rules the daemon out.
	link *srcpd.Link
	// workers has the goroutine that looks up.
	workers sync.WaitGroup
	// prepared only spares a repeat of Prepare, and orders nothing.
	prepared atomic.Bool

	mu      sync.Mutex
	entries map[medium.Ends]*Entry
	// peak is the most entries since the map was made.
	peak int
	// spare has the Entries that have lost their last user, oldest first. Some may have new ones.
	spare []*Entry
	// queue waits for the worker, which runs while working is set.
	queue           []*Entry
	working, closed bool

	// control is held while looking up, and guards the rest.
	control  sync.Mutex
	attempts map[int]*attempt // by interface index
	rings    *srcpd.Rings
	// relayed is set once the daemon has taken on a hop.
	relayed    bool
	handedOver bool

	// activity is apart from control, so that a Dial waits for no look-up. Changing shares takes both.
	activity sync.Mutex
	shares   []*xdp.Share
	// idle is from SetActive. skipped is set if that has kept the Table from attaching.
	idle, skipped bool
}

// NewTable returns one for the calling thread's network namespace. The poller is the driver's.
func NewTable(config Config, socket *udp.Socket, poller *epoll.Poller, owner Owner) *Table {
	t := &Table{config: config, host: openHost(), socket: socket, owner: owner, entries: map[medium.Ends]*Entry{}, attempts: map[int]*attempt{}}
	if t.host.namespace.Err() == nil && (config.Mode == Auto || config.Mode == Daemon) {
		client := srcpd.Client{Socket: socket.FD(), Port: socket.Local.Port(), Handler: owner, Poller: poller, ZoneName: socket.Zones.Name}
		t.link = srcpd.NewLink(config.Daemon, client, t.refreshAll)
	}
	return t
}

// dialling reports whether the Table is for dialled streams.
func (t *Table) dialling() bool { return t.socket.Local.Port() == 0 }

// Namespace tells apart the network namespaces of Tables.
func (t *Table) Namespace() uint64 { return t.host.namespace.ID().Inode() }

// InNamespace runs f in the Table's network namespace, if that is known.
func (t *Table) InNamespace(f func() error) error {
	if t.host.namespace.Err() != nil {
		return f()
	}
	return t.host.namespace.Do(f)
}

// Acquire returns the Entry for ends, and never waits. Release must follow.
func (t *Table) Acquire(ends medium.Ends) *Entry {
	t.mu.Lock()
	e := t.entries[ends]
	fresh := e == nil
	if fresh {
		e = &Entry{table: t, ends: ends}
		e.route.Store(t.provisional(ends))
		t.entries[ends] = e
		t.peak = max(t.peak, len(t.entries))
	}
	e.users++
	t.mu.Unlock()
	r := e.route.Load()
	if fresh {
		t.config.Log(ends.Remote, r.Info)
	}
	if time.Since(r.madeAt) >= refreshAge && (fresh || r.Settled) {
		e.refreshSoon()
	}
	return e
}

// Find returns the Entry for ends, or nil.
func (t *Table) Find(ends medium.Ends) *Entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entries[ends]
}

// Release undoes Acquire.
func (e *Entry) Release() {
	t := e.table
	t.mu.Lock()
	defer t.mu.Unlock()
	// Sessions may be waiting for one that is not settled. The worker sees to that.
	if e.users--; e.users == 0 && e.route.Load().Settled {
		t.spareLocked(e)
	}
}

// Shared reports whether the Entry has more than one user.
func (e *Entry) Shared() bool {
	e.table.mu.Lock()
	defer e.table.mu.Unlock()
	return e.users > 1
}

func (t *Table) spareLocked(e *Entry) {
	if !slices.Contains(t.spare, e) {
		t.spare = append(t.spare, e)
	}
	if len(t.spare) > spareEntries {
		t.dropLocked(t.spare[0])
		t.spare = slices.Delete(t.spare, 0, 1)
	}
}

func (t *Table) dropLocked(e *Entry) {
	if e.users > 0 || t.entries[e.ends] != e {
		return
	}
	delete(t.entries, e.ends)
	if t.link != nil {
		t.link.Forget(e.request.Load())
	}
	// A map never gives memory back.
	if len(t.entries) < t.peak/8 {
		t.entries, t.peak = maps.Collect(maps.All(t.entries)), len(t.entries)
	}
}

func (t *Table) refreshAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.entries {
		if !e.queued.Swap(true) {
			t.queue = append(t.queue, e)
		}
	}
	t.startWorkerLocked()
}

func (t *Table) enqueue(e *Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queue = append(t.queue, e)
	t.startWorkerLocked()
}

func (t *Table) startWorkerLocked() {
	if !t.working && !t.closed {
		t.working = true
		t.workers.Go(t.work)
	}
}

func (t *Table) work() {
	for e, ok := t.next(); ok; e, ok = t.next() {
		t.control.Lock()
		t.refresh(e)
		t.control.Unlock()
	}
}

// next returns an Entry that is still wanted, or ends the worker's run.
func (t *Table) next() (e *Entry, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.queue) > 0 && !t.closed {
		e, t.queue = t.queue[0], t.queue[1:]
		if e.queued.Store(false); t.entries[e.ends] == e {
			return e, true
		}
	}
	t.queue, t.working = nil, false
	return nil, false
}

// publish needs t.control.
func (t *Table) publish(e *Entry, r *Route) {
	old := e.route.Load()
	if *r.Info == *old.Info {
		r.Info = old.Info
	}
	if r.Info.Medium != old.Info.Medium || r.Info.Reason != old.Info.Reason {
		t.config.Log(e.ends.Remote, r.Info)
	}
	e.route.Store(r)
	demanded := t.config.Mode.Demanded()
	if demanded && r.Settled && !old.Settled {
		t.owner.Rerouted()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case demanded && r.Err != nil:
		// The next session deserves a fresh look.
		t.dropLocked(e)
	case e.users == 0 && r.Settled:
		t.spareLocked(e)
	}
}
