//go:build linux && !android && !srcp_portable

package mux

import (
	"slices"
	"time"

	"github.com/srcp/srcp/internal/medium"
)

const (
	// socketInterval is how often Poll reads a quiet socket beside a fast path.
	// On every turn, the system call would lengthen a round trip by 40%.
	socketInterval = 15 * time.Microsecond
	// After socketSilent without a datagram, silentInterval takes its place.
	socketSilent, silentInterval = 20 * time.Millisecond, 50 * time.Microsecond
	// socketBusy is how long after a datagram the socket is read on every turn.
	socketBusy = 100 * time.Microsecond
	// mostBacklog is the most packets that wait in one queue of any medium.
	mostBacklog = 2048
)

// reception belongs to the receiver. Its times are on the clock that is passed to Poll.
type reception struct {
	socketReadAt, socketBusyUntil time.Duration
	socketEmpty                   bool
	// socketBytes and mediumBatches are the most that a drain has yet to take. They stop a
	// flood from keeping it going.
	socketBytes, mediumBatches int
}

// Poll delivers a batch or two if any are waiting, and reports whether it did.
// It is for spinning on, with now read from a monotonic clock.
func (m *Mux) Poll(now time.Duration) (found bool) {
	m.receiving.Lock()
	defer m.receiving.Unlock()
	r := &m.reception
	if media := *m.media.Load(); len(media) > 0 {
		unread := now - r.socketReadAt
		quiet := unread < socketInterval || unread < silentInterval && now-r.socketBusyUntil > socketSilent
		quiet = quiet && !slices.ContainsFunc(media, medium.Medium.Bypassed)
		for _, fast := range media {
			found = fast.Poll(!quiet) || found
		}
		// The socket's turn comes while the rings are empty, but not never.
		if now > r.socketBusyUntil && (quiet || found && unread < socketBusy) {
			return found
		}
	}
	r.socketReadAt = now
	// A datagram that follows an empty look is likely to be alone.
	if r.socketEmpty = !m.readSockets(r.socketEmpty); !r.socketEmpty {
		found, r.socketBusyUntil = true, now+socketBusy
	}
	return found
}

func (m *Mux) readSockets(one bool) (found bool) {
	found = !m.config.Dialling && m.own.socket.ReceiveBatch(m.handler, one).Bytes > 0
	group := m.group.Load()
	return group != nil && group.Receive(m.handler, one) || found
}

// Drain delivers a batch or two. It reports true once it has delivered everything that
// arrived before the last call with first set.
func (m *Mux) Drain(first bool) (done bool) {
	m.receiving.Lock()
	defer m.receiving.Unlock()
	r := &m.reception
	group := m.group.Load()
	if first {
		r.socketBytes, r.mediumBatches = m.own.socket.Capacity(), mostBacklog/medium.Batch
		if group != nil {
			group.BeginDrain()
		}
	}
	if m.config.Dialling {
		r.socketBytes = 0
	} else if r.socketBytes > 0 {
		got := m.own.socket.ReceiveBatch(m.handler, false)
		if r.socketBytes -= got.Bytes; !got.Full {
			r.socketBytes = 0
		}
	}
	if group != nil && !group.Drained() {
		group.Receive(m.handler, false)
	}
	if r.mediumBatches > 0 {
		more := false
		for _, fast := range *m.media.Load() {
			more = fast.Drain() || more
		}
		if r.mediumBatches--; !more {
			r.mediumBatches = 0
		}
	}
	return r.socketBytes <= 0 && r.mediumBatches == 0 && (group == nil || group.Drained())
}
