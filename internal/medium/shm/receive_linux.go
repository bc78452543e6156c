package shm

import (
	"runtime"
	"sync/atomic"

	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// receiver is the part of a link that reads frames. It belongs to Hub.receiving.
type receiver struct {
	in reader
	// broken is set by an impossible frame.
	broken bool
	// idle is set if the last Poll found nothing.
	idle bool
	// latest is the Binding of the last frame, whose id was latestID.
	latest   *Binding
	latestID uint32
	// sleeps numbers the announcements, which are also made under the driver's lock alone.
	sleeps atomic.Uint32
	// drainFunc is a field so that starting a goroutine allocates no closure.
	drainFunc func()
}

func (l *link) pending() bool { return l.open && !l.broken && l.in.pending() }

// mayBePending is pending for the driver's lock. It goes by the position that was last released,
// and so errs only while someone else is reading.
func (l *link) mayBePending() bool {
	return l.peer.word(l.peer.offset(l.own.word(consumedOffset).Load())).Load() != 0
}

// receive delivers up to most frames, or one frame's worth of bytes.
func (l *link) receive(most int) {
	h := l.hub
	run := h.datagrams[:0]
	for start := l.in.tail; most > 0 && l.in.tail-start < maxFrame; most-- {
		id, packets, err := l.in.next()
		if err != nil {
			l.broken = true
			l.stop(err)
		}
		if packets == nil {
			break
		}
		if b := l.binding(id); b != nil {
			run = append(run, packet.In{Addr: b.addr, Data: packets, Medium: packet.SharedMemory, Borrowed: true})
		}
	}
	if len(run) > 0 {
		l.noteUse()
		h.config.Handler.Deliver(run)
	}
	l.in.release()
}

// binding returns nil unless the peer has proved that id is one of its own sessions.
func (l *link) binding(id uint32) *Binding {
	if l.latest == nil || l.latestID != id || l.latest.closed.Load() {
		l.mu.Lock()
		l.latest, l.latestID = l.byID[id], id
		l.mu.Unlock()
	}
	return l.latest
}

// announceSleep asks the peer for one wake-up.
func (l *link) announceSleep() { l.own.word(sleepOffset).Store(l.sleeps.Add(1) | 1<<31) }

// drain delivers what is waiting, unless a caller polls, and asks to be woken for more.
func (l *link) drain() {
	for l.drainBatch() {
		// The goroutines that the batch woke can answer, and take the polling over.
		runtime.Gosched()
	}
}

func (l *link) drainBatch() (more bool) {
	h := l.hub
	h.receiving.Lock()
	defer h.receiving.Unlock()
	if !l.open || !h.watched.Load() || l.ctx.Err() != nil {
		return false
	}
	if l.pending() {
		l.receive(medium.Batch)
	}
	if !l.pending() {
		l.announceSleep()
	}
	return l.pending()
}

// drainLast delivers what a peer left in the ring as it went.
func (l *link) drainLast() {
	l.hub.receiving.Lock()
	defer l.hub.receiving.Unlock()
	for start := l.in.tail; l.in.tail-start < l.peer.ringSize() && l.pending(); {
		l.receive(medium.Batch)
	}
}
