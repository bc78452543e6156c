package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

const (
	// A user's requests are paid for in look-ups, of about 60 µs each. These allow
	// a tenth of a core, and a thousand new peers or a hundred new clients at once.
	lookUpsPerSecond, lookUpBurst = 2000, 4000
	// requestCost is that of setting up 3 MiB of rings, or of a long Status.
	requestCost = 25
	// Adding and removing ports has a budget of its own, for 25,000 streams a second.
	portChangesPerSecond, portChangeBurst = 50000, 2 * DefaultPortsPerUser

	// spareConnections lets a user who is at the limit still ask for the status,
	// and be told why a client is refused.
	spareConnections = 32
	// keptRefusals is how many Status shows.
	keptRefusals = 16
	// Beyond these, logs of clients that come, go and are refused are left out.
	logsPerSecond, logBurst = 20, 500
	// portLogInterval is the least time between two logs of a user's refused ports.
	portLogInterval = 10 * time.Second
)

// registry knows the clients, and holds each user to the limits.
type registry struct {
	config *Config
	logs   *rate.Limiter
	// refusedPorts is for Status, and orders nothing.
	refusedPorts atomic.Uint64

	mu       sync.Mutex
	accounts map[int]*account // by UID
	// admitted counts the clients, with those that are being set up.
	admitted int
	clients  map[*client]bool
	lastID   uint64
	// past sums up the clients that have gone.
	past     ipc.Counters
	refused  uint64
	refusals []ipc.Refusal
}

// account is what one user holds.
type account struct {
	// connections and clients belong to registry.mu, and entries to steeringQuota.mu.
	connections, clients, entries int
	// ports counts those that its clients have added.
	ports                          atomic.Int32
	lookUps, portChanges, portLogs *rate.Limiter
}

func newAccount() *account {
	return &account{
		lookUps:     rate.NewLimiter(lookUpsPerSecond, lookUpBurst),
		portChanges: rate.NewLimiter(portChangesPerSecond, portChangeBurst),
		portLogs:    rate.NewLimiter(rate.Every(portLogInterval), 1),
	}
}

// idle reports whether a is as good as new.
func (a *account) idle() bool {
	return a.connections == 0 && a.lookUps.Tokens() >= lookUpBurst && a.portChanges.Tokens() >= portChangeBurst
}

func (r *registry) init(config *Config) {
	r.config, r.logs = config, rate.NewLimiter(logsPerSecond, logBurst)
	r.accounts, r.clients = map[int]*account{}, map[*client]bool{}
}

// connect counts a connection, until disconnect, unless the user has too many.
func (r *registry) connect(who ipc.Process) (*account, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.accounts[who.UID]
	if a == nil {
		// An account is kept while it owes, or reconnecting would clear the debt.
		maps.DeleteFunc(r.accounts, func(_ int, a *account) bool { return a.idle() })
		a = newAccount()
		r.accounts[who.UID] = a
	}
	if a.connections-spareConnections >= r.config.ClientsPerUser {
		return nil, r.overUserLimit(who)
	}
	a.connections++
	return a, nil
}

func (r *registry) disconnect(a *account) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a.connections--
}

func (r *registry) overUserLimit(who ipc.Process) error {
	return fmt.Errorf("user %s has reached the limit of %d clients: close some, or raise srcpd's --clients-per-user", who.User, r.config.ClientsPerUser)
}

// admit takes a place for a client, until leave, and returns its id.
func (r *registry) admit(who ipc.Process, a *account) (uint64, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case a.clients >= r.config.ClientsPerUser:
		return 0, r.overUserLimit(who)
	case r.admitted >= r.config.MaxClients:
		return 0, fmt.Errorf("it has reached its limit of %d clients: raise its --max-clients", r.config.MaxClients)
	}
	a.clients++
	r.admitted++
	r.lastID++
	return r.lastID, nil
}

func (r *registry) leave(a *account) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a.clients--
	r.admitted--
}

// list shows c in Status. Its memory must stay mapped until unlist.
func (r *registry) list(c *client) {
	r.mu.Lock()
	r.clients[c] = true
	r.mu.Unlock()
	r.log("client attached", c)
}

func (r *registry) unlist(c *client) {
	r.mu.Lock()
	delete(r.clients, c)
	c.counters.addTo(&r.past)
	r.mu.Unlock()
	r.log("client left", c)
}

func (r *registry) each(do func(*client)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.clients {
		do(c)
	}
}

func (r *registry) refuse(who ipc.Process, reason error) {
	r.mu.Lock()
	r.refused++
	r.refusals = append(r.refusals[max(0, len(r.refusals)+1-keptRefusals):], ipc.Refusal{Time: time.Now(), Process: who, Reason: reason.Error()})
	r.mu.Unlock()
	if r.logs.Allow() {
		r.config.Logger.Warn("client refused", "pid", who.PID, "user", who.User, "reason", reason)
	}
}

// refusePort records that a port's packets are not carried. The client stays.
func (r *registry) refusePort(c *client, reason error) {
	total := r.refusedPorts.Add(1)
	if c.account.portLogs.Allow() && r.logs.Allow() {
		r.config.Logger.Warn("port refused", "pid", c.who.PID, "user", c.who.User, "reason", reason, "total", total)
	}
}

func (r *registry) log(message string, c *client) {
	if !r.logs.Allow() {
		return
	}
	attributes := []any{"pid", c.who.PID, "user", c.who.User}
	if c.requestPort != nil {
		attributes = append(attributes, "address", c.socket.bound.String())
	}
	r.config.Logger.Info(message, attributes...)
}

func (r *registry) describe(s *ipc.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.Totals, s.Refused, s.Refusals = r.past, r.refused, append([]ipc.Refusal{}, r.refusals...)
	s.RefusedPorts = r.refusedPorts.Load()
	s.Clients = make([]ipc.ClientStatus, 0, len(r.clients))
	for c := range r.clients {
		status := ipc.ClientStatus{
			ID: c.id, Process: c.who, Since: c.since, Health: c.rings.Health(),
			Address: c.socket.bound.Addr(), Port: c.socket.bound.Port(), AddedPorts: int(c.ports.count.Load()),
		}
		c.counters.addTo(&status.Counters)
		c.counters.addTo(&s.Totals)
		s.Clients = append(s.Clients, status)
	}
	slices.SortFunc(s.Clients, func(a, b ipc.ClientStatus) int { return cmp.Compare(a.ID, b.ID) })
}
