package engine

import (
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
)

// Packet sizes, without UDP and IP headers.
const (
	// minPacket fits the 576 bytes that every IPv4 host accepts.
	minPacket = 548
	// basePacket fits IPv6's least MTU, and is assumed until a probe says otherwise.
	basePacket = 1200
	// maxPacket fills a jumbo frame. On loopback, larger ones would only make the
	// windows coarser.
	maxPacket = 8972
	// maxSharedPacket takes its place on shared memory, where the cost of each packet shows. Two fit a batch.
	maxSharedPacket = packet.MaxBatchBytes / 2
	// sizePrecision ends the search for the largest size that works.
	sizePrecision = 8
)

const (
	// suspectLosses is how many rounds of loss, with no packet as large delivered,
	// start a probe of the present size.
	suspectLosses = 3
	// sizeRetry is the time from the end of one search to the next.
	sizeRetry = 30 * time.Second
)

// mtuSearch finds the largest packet that reaches the peer, by probing, as in RFC 8899.
type mtuSearch struct {
	// size is believed to work, and tooLarge not to.
	size, tooLarge int
	probe          pathProbe
	retryAt        Time
	// interrupted is set while a search for a larger size waits for a probe of this one.
	interrupted bool
	// lossRounds counts the losses since a packet of lostSize or more arrived.
	lossRounds, lostSize int
}

func (m *mtuSearch) clamp(ceiling int) { m.size = min(m.size, ceiling) }

// restart forgets the search so far, and goes on from a size of at most ceiling.
func (m *mtuSearch) restart(now Time, ceiling int) {
	m.clamp(ceiling)
	m.retryAt, m.interrupted = now, false
	m.probe.stop()
}

// mayGrow reports whether a search for a larger size is due.
func (m *mtuSearch) mayGrow(now Time) bool { return now >= m.retryAt && !m.probe.running() }

// grow starts that search, with the largest size that the route allows.
func (m *mtuSearch) grow(now Time, ceiling int) {
	m.tooLarge, m.retryAt = ceiling+1, Never
	if m.size < ceiling {
		m.probe.start(now, ceiling)
	}
}

func (m *mtuSearch) delivered(size int) {
	if size >= m.lostSize {
		m.lossRounds = 0
	}
}

// lost takes a round of losses, the smallest of which had size bytes.
func (m *mtuSearch) lost(now Time, size int) {
	m.lostSize = size
	t := &m.probe
	// A search for a larger size can take longer than the session has, if this one fails too.
	if m.lossRounds++; m.lossRounds >= persistentLossRounds && t.running() && t.size > m.size {
		t.stop()
		m.interrupted = true
	}
	if m.lossRounds >= suspectLosses && !t.running() {
		m.lossRounds = 0
		t.start(now, m.size)
	}
}

// abandon falls back to the smallest packets without waiting for probes, which under
// heavy loss can take longer than the session has.
func (m *mtuSearch) abandon(now Time) {
	if m.size > minPacket {
		m.probe.size = m.size
		m.conclude(now, false)
	}
}

// conclude acts on the result of the probe.
func (m *mtuSearch) conclude(now Time, arrives bool) {
	t, interrupted := &m.probe, m.interrupted
	t.stop()
	switch m.interrupted = false; {
	case arrives && t.size <= m.size:
		if !interrupted {
			return
		}
	case arrives:
		m.size = t.size
	case t.size <= m.size:
		m.size, m.tooLarge = minPacket, t.size
	default:
		m.tooLarge = t.size
	}
	if m.tooLarge-m.size > sizePrecision {
		t.start(now, (m.size+m.tooLarge)/2)
	} else {
		m.retryAt = now.Add(sizeRetry)
	}
}
