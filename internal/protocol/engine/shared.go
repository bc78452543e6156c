package engine

import (
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// retryBurst is how many packets a process may repeat at once after timeouts, and
	// retryPeriod how often it earns another. A repeat that was needed is refunded, so
	// these limit only the waste.
	retryBurst  = 64
	retryPeriod = 50 * time.Millisecond
	// closedPortMemory outlasts the wait of any session for its next idle ping.
	closedPortMemory = 10 * time.Second
)

// Shared is what the engines of one process have in common, since they compete for
// the same processors. It is safe for concurrent use, and the zero value is ready.
// All of them must read one clock.
type Shared struct {
	// sessions counts the live ones. It only scales intervals, and orders nothing.
	sessions atomic.Int64

	mu sync.Mutex
	// fullAt is when the retry budget will be whole again.
	fullAt Time
	// closedPorts was last purged at purgedAt.
	closedPorts map[remotePort]closedPort
	purgedAt    Time
}

// remotePort is an address as seen from one network.
type remotePort struct {
	network uint64
	addr    netip.AddrPort
}

// closedPort is when ICMP last said that a port was closed, and when last in a way that
// a session with a key believed.
type closedPort struct{ reportedAt, confirmedAt Time }

// spend takes one repeat from the budget, if that leaves at least reserve.
func (s *Shared) spend(now Time, reserve int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	fullAt := max(s.fullAt, now).Add(retryPeriod)
	if fullAt.Sub(now) > time.Duration(retryBurst-reserve)*retryPeriod {
		return false
	}
	s.fullAt = fullAt
	return true
}

func (s *Shared) refund(repeats int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fullAt = s.fullAt.Add(-time.Duration(repeats) * retryPeriod)
}

// noteClosed passes an ICMP error on to the other sessions with the same port. They may
// get none of their own: by default Linux sends a host six, and then one a second.
func (s *Shared) noteClosed(now Time, port remotePort, confirmed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.purgedAt) > closedPortMemory || s.closedPorts == nil {
		maps.DeleteFunc(s.closedPorts, func(_ remotePort, c closedPort) bool { return now.Sub(c.reportedAt) > closedPortMemory })
		s.closedPorts, s.purgedAt = resized(s.closedPorts), now
	}
	c := s.closedPorts[port]
	if c.reportedAt = now; confirmed {
		c.confirmedAt = now
	}
	s.closedPorts[port] = c
}

func (s *Shared) closedPort(port remotePort) closedPort {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closedPorts[port]
}
