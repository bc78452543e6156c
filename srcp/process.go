package srcp

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/srcp/srcp/internal/inspect"
	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/route"
)

// ProcessStats is a snapshot of every endpoint, listener and stream in the process.
type ProcessStats struct {
	// Counters, Refusals and Failures include all that has closed. The maps have every cause, even at zero.
	Counters
	Refusals map[RefusalCause]uint64 `json:"refusals"`
	// Failures counts the sessions that ended with an error, including attempts to open one, but not
	// those on which this program called Abort.
	Failures map[FailureCause]uint64 `json:"failures"`
	// Refused has the latest 64 Refusals, newest first.
	Refused []Refusal `json:"refused"`
	// Sessions are those that are live or have messages unread, in order of local and then peer address.
	Sessions []SessionStats `json:"sessions"`
}

// SessionStats describes one of the process's sessions.
type SessionStats struct {
	// Local is not valid while the session is opening.
	Local netip.AddrPort `json:"local"`
	PeerStats
	Limit Limit `json:"limit"`
	// Loss is the share, from 0 to 1, of the last few hundred packets sent that were lost.
	Loss float64 `json:"loss"`
	// Fallback is set if the session uses UDP to another host, though that was not asked for. Reason says why.
	Fallback bool `json:"fallback"`
}

// ReadProcessStats returns a snapshot, in time that grows with the number of sessions.
func ReadProcessStats() ProcessStats {
	registry.mu.Lock()
	nodes, sum := slices.Collect(maps.Keys(registry.nodes)), registry.closed.clone()
	registry.mu.Unlock()

	sessions := []SessionStats{}
	for _, n := range nodes {
		live := sum.add(n)
		for i := range live {
			sessions = append(sessions, sessionStats(&live[i]))
		}
	}
	slices.SortFunc(sessions, func(a, b SessionStats) int { return cmp.Or(a.Local.Compare(b.Local), a.Peer.Compare(b.Peer)) })
	return ProcessStats{Counters: counters(&sum.counters), Refusals: sum.refusals, Failures: sum.failures, Refused: sum.refused, Sessions: sessions}
}

func sessionStats(s *engine.SessionStats) SessionStats {
	stats := SessionStats{Local: s.Local, PeerStats: peerStats(s), Limit: limits[s.Limit], Loss: s.Loss}
	intended := strings.HasPrefix(s.Reason, route.UDPRequested) || strings.HasPrefix(s.Reason, route.OnThisHost)
	undecided := stats.Limit == LimitOpening || strings.HasPrefix(s.Reason, route.LookingUp)
	stats.Fallback = stats.Path == PathUDP && !undecided && !s.Peer.Addr().IsLoopback() && !intended
	return stats
}

// nodeTotals is the sum of some nodes' counts.
type nodeTotals struct {
	counters engine.Counters
	refusals map[RefusalCause]uint64
	failures map[FailureCause]uint64
	refused  []Refusal
}

func newNodeTotals() nodeTotals {
	t := nodeTotals{refusals: map[RefusalCause]uint64{}, failures: map[FailureCause]uint64{otherFailure: 0}, refused: []Refusal{}}
	for _, cause := range refusalCauses {
		t.refusals[cause] = 0
	}
	for _, cause := range failureCauses {
		t.failures[cause.name] = 0
	}
	return t
}

func (t *nodeTotals) clone() nodeTotals {
	return nodeTotals{t.counters, maps.Clone(t.refusals), maps.Clone(t.failures), slices.Clone(t.refused)}
}

// add takes n's lock, and returns its sessions.
func (t *nodeTotals) add(n *node) []engine.SessionStats {
	var refusals Stats
	n.Lock()
	stats := n.Engine.Stats(clock())
	n.refusals.describe(&refusals)
	for cause, count := range n.failures {
		t.failures[cause] += count
	}
	n.Unlock()

	t.counters.Add(&stats.Counters)
	for cause, count := range refusals.Refusals {
		t.refusals[cause] += count
	}
	t.refused = append(t.refused, refusals.Refused...)
	slices.SortStableFunc(t.refused, func(a, b Refusal) int { return b.Last.Compare(a.Last) })
	t.refused = t.refused[:min(len(t.refused), refusedHosts)]
	return stats.Sessions
}

// nodeRegistry knows the process's nodes, and answers srcpstat while there are any.
type nodeRegistry struct {
	// mu comes before any node's lock.
	mu     sync.Mutex
	nodes  map[*node]struct{}
	closed nodeTotals
	// stopAnswering is nil unless the socket for srcpstat is open.
	stopAnswering func()
}

var registry = nodeRegistry{nodes: map[*node]struct{}{}, closed: newNodeTotals()}

func (r *nodeRegistry) add(n *node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.nodes[n] = struct{}{}
	if r.stopAnswering == nil {
		// A program must also work where it cannot have the socket. srcpstat then says so.
		r.stopAnswering, _ = inspect.Serve(func(w io.Writer) error { return json.NewEncoder(w).Encode(ReadProcessStats()) })
	}
}

// remove takes a node that has stopped, and so counts no more.
func (r *nodeRegistry) remove(n *node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed.add(n)
	if delete(r.nodes, n); len(r.nodes) == 0 && r.stopAnswering != nil {
		r.stopAnswering()
		r.stopAnswering = nil
	}
}
