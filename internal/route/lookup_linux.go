package route

import (
	"sync"
	"time"

	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/medium/xdp/frame"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// lookupAge bounds how long a shared lookup hides what the kernel does not announce.
const lookupAge = 250 * time.Millisecond

// lookup is the kernel's answers about one pair of addresses. Each question is asked at
// most once, when it is first needed. All but route need that to have succeeded.
type lookup struct {
	route        func() (netinfo.Route, error)
	obstacle     func() string
	mayNeedIPsec func() bool
	flow         func() (frame.Flow, error)
}

func newLookup(namespace *netinfo.Namespace, key medium.Ends) *lookup {
	l := &lookup{
		route:        sync.OnceValues(func() (netinfo.Route, error) { return namespace.Route(key.Local, key.Remote) }),
		mayNeedIPsec: sync.OnceValue(func() bool { return portswitch.MayNeedIPsec(namespace, key.Local, key.Remote) }),
	}
	l.obstacle = sync.OnceValue(func() string {
		r, _ := l.route()
		return portswitch.Obstacle(namespace, r, key.Local, key.Remote)
	})
	l.flow = sync.OnceValues(func() (frame.Flow, error) {
		r, _ := l.route()
		return portswitch.Flow(namespace, r, key.Local, key.Remote)
	})
	return l
}

// lookups lets the Tables of a host share their answers. Otherwise one change to the network
// would have each of thousands of endpoints ask the same questions.
type lookups struct {
	mu sync.Mutex
	// byKey has those made in generation, from since on.
	byKey      map[medium.Ends]*lookup
	generation uint64
	since      time.Time
}

// lookUp returns answers that are no older than the host's generation.
func (h *host) lookUp(now time.Time, key medium.Ends) *lookup {
	if !h.watching.Load() {
		return newLookup(h.namespace, key)
	}
	c := &h.lookups
	c.mu.Lock()
	defer c.mu.Unlock()
	if generation := h.generation.Load(); generation != c.generation || now.Sub(c.since) > lookupAge {
		c.byKey, c.generation, c.since = map[medium.Ends]*lookup{}, generation, now
	}
	if c.byKey[key] == nil {
		c.byKey[key] = newLookup(h.namespace, key)
	}
	return c.byKey[key]
}
