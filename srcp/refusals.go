package srcp

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// RefusalCause is a kind of reason to turn a peer away.
type RefusalCause string

// The causes.
const (
	// RefusedKey is a key that is wrong, missing, unexpected or removed.
	RefusedKey RefusalCause = "key"
	// RefusedTLS is a handshake that failed, or TLS on one side only.
	RefusedTLS RefusalCause = "tls"
	// RefusedFull is Config.MaxPeers.
	RefusedFull RefusalCause = "full"
	// RefusedKind is a stream sent to an Endpoint, or messages to a Listener.
	RefusedKind RefusalCause = "kind"
	// RefusedNotListening is an endpoint or listener that is closing.
	RefusedNotListening RefusalCause = "not_listening"
	// RefusedNoPath is a Config.Path that cannot be set up for the peer.
	RefusedNoPath RefusalCause = "no_path"
)

var refusalCauses = [...]RefusalCause{
	engine.RefusedKey: RefusedKey, engine.RefusedTLS: RefusedTLS, engine.RefusedFull: RefusedFull,
	engine.RefusedKind: RefusedKind, engine.RefusedNotListening: RefusedNotListening, engine.RefusedNoPath: RefusedNoPath,
}

// Refusal counts one host's attempts that were turned away for one cause. Its address can
// be forged, unless a TLS handshake had begun.
type Refusal struct {
	Host  netip.Addr   `json:"host"`
	Cause RefusalCause `json:"cause"`
	Count uint64       `json:"count"`
	// Detail and Last describe the latest.
	Detail string    `json:"detail"`
	Last   time.Time `json:"last"`
}

const (
	// refusedHosts is how many Refusals are kept. The one that has been quiet longest gives way.
	refusedHosts = 64
	// Each Refusal is logged at most once in refusalRepeat. All together get a line a second, after
	// the first refusalBurst.
	refusalRepeat = time.Minute
	refusalBurst  = 10
)

// refusalLog is a node's, and belongs to its lock.
type refusalLog struct {
	logger *slog.Logger
	totals [len(refusalCauses)]uint64
	// recent has the latest last.
	recent  []*loggedRefusal
	limiter *rate.Limiter
	// writing counts the lines that the logger has yet to take. It is atomic since write runs without the lock.
	writing atomic.Int32
}

type loggedRefusal struct {
	Refusal
	loggedAt time.Time
}

func (l *refusalLog) add(r engine.Refusal) {
	l.totals[r.Cause]++
	entry := &loggedRefusal{Refusal: Refusal{Host: r.Peer.Addr(), Cause: refusalCauses[r.Cause]}}
	if i := slices.IndexFunc(l.recent, func(old *loggedRefusal) bool { return old.Host == entry.Host && old.Cause == entry.Cause }); i >= 0 {
		entry = l.recent[i]
		l.recent = slices.Delete(l.recent, i, i+1)
	} else if len(l.recent) == refusedHosts {
		l.recent = slices.Delete(l.recent, 0, 1)
	}
	l.recent = append(l.recent, entry)
	entry.Count, entry.Detail, entry.Last = entry.Count+1, r.Detail, time.Now()

	if l.limiter == nil {
		l.limiter = rate.NewLimiter(1, refusalBurst)
	}
	if entry.Last.Sub(entry.loggedAt) < refusalRepeat || l.writing.Load() >= refusalBurst || !l.limiter.AllowN(entry.Last, 1) {
		return
	}
	entry.loggedAt = entry.Last
	l.writing.Add(1)
	// A logger that is slow must not hold up the packets.
	go l.write(r.Peer, entry.Refusal)
}

func (l *refusalLog) write(peer netip.AddrPort, r Refusal) {
	defer l.writing.Add(-1)
	level := slog.LevelWarn
	if r.Cause == RefusedNotListening {
		level = slog.LevelInfo
	}
	l.logger.Log(context.Background(), level, "srcp: refused a peer", "peer", peer, "cause", r.Cause, "detail", r.Detail, "count", r.Count)
}

func (l *refusalLog) describe(stats *Stats) {
	for cause, total := range l.totals {
		if total > 0 {
			if stats.Refusals == nil {
				stats.Refusals = map[RefusalCause]uint64{}
			}
			stats.Refusals[refusalCauses[cause]] = total
		}
	}
	for _, entry := range slices.Backward(l.recent) {
		stats.Refused = append(stats.Refused, entry.Refusal)
	}
}
