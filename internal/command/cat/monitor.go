package cat

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/srcp/srcp/srcp"
)

// monitorInterval is smooth enough for a bar, and costs an idle process next to nothing.
const monitorInterval = 200 * time.Millisecond

var errIdle = errors.New("timed out")

// monitor serves -v, -w and --progress by sampling, so that copying pays nothing
// for them.
type monitor struct {
	*exchange
	ticker *time.Ticker
	// path is the last one named.
	path    string
	moved   movement
	movedAt time.Time
}

// movement changes whenever data moves. The queues show a slow network's
// progress while both copies are blocked.
type movement struct {
	chunks                  uint64
	written                 int64
	sendQueue, receiveQueue int
}

func newMonitor(x *exchange) *monitor {
	m := &monitor{exchange: x, ticker: time.NewTicker(monitorInterval), movedAt: time.Now()}
	if !x.verbose && !x.showProgress && x.idleLimit == 0 {
		m.ticker.Stop()
	}
	stats := x.conn.Stats()
	m.namePath(&stats)
	if x.showProgress {
		var total int64
		if x.input.file {
			total, _ = bytesLeft(os.Stdin)
		}
		x.console.startBar(total)
	}
	return m
}

// check takes a sample, and fails if -w has expired.
func (m *monitor) check(now time.Time) error {
	stats := m.conn.Stats()
	m.show(&stats)
	moved := movement{stats.MessagesSent, m.in.bytes.Load(), stats.SendQueue, stats.ReceiveQueue}
	if moved != m.moved {
		m.moved, m.movedAt = moved, now
	}
	if m.idleLimit > 0 && now.Sub(m.movedAt) >= m.idleLimit {
		return fmt.Errorf("%w: no data moved for %v (-w)", errIdle, m.idleLimit)
	}
	return nil
}

func (m *monitor) finish(stats *srcp.Stats, succeeded bool) {
	if succeeded {
		m.show(stats)
	}
	m.console.endBar()
}

func (m *monitor) show(stats *srcp.Stats) {
	m.namePath(stats)
	m.console.showProgress(max(0, m.out.bytes.Load()-int64(stats.SendQueue)), m.in.bytes.Load())
}

func (m *monitor) namePath(stats *srcp.Stats) {
	if path := fmt.Sprintf("path %s: %s", stats.Path, stats.Reason); path != m.path {
		m.path = path
		m.note(path)
	}
}
