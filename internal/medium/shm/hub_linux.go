package shm

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// closeWait is how long Close waits for descriptors to be closed. A peer can pass one whose closing blocks.
const closeWait = 250 * time.Millisecond

// Config is what a Hub needs of its driver.
type Config struct {
	Lock    sync.Locker
	Handler medium.Handler
	// InNamespace runs f in the network namespace of the driver's sockets.
	InNamespace func(f func() error) error
	// Linked is called, under the lock, as the Hub gets its first link or loses its last. Only between those need it be polled.
	Linked func(linked bool)
	// Changed is called, without the lock, when a link has begun or ceased to carry a peer's
	// packets. trouble is nil for the first.
	Changed func(peer netip.Addr, trouble error)
}

// Hub is one driver's links, and a medium.Medium. All sessions between two drivers share a link.
type Hub struct {
	config Config
	name   token
	// ctx ends with the Hub.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	// These belong to the driver's lock.
	listener listener
	// offers has the Bindings by their Call, and dialled the links that we opened, by the peer's name.
	offers  map[token]*Binding
	dialled map[token]*link
	// written has the links with frames whose reader may need waking.
	written []*link
	// watched is atomic for the links' goroutines, which read it before they look at a ring for the last time.
	watched atomic.Bool

	// receiving is the right to read rings, and guards what follows. It comes before the driver's lock.
	receiving sync.Mutex
	// links are those that are open. Changing them takes both locks, which so keep their memory mapped.
	links     []*link
	datagrams [medium.Batch]packet.In
}

var _ medium.Medium = (*Hub)(nil)

// NewHub returns one that has opened nothing yet.
func NewHub(config Config) *Hub {
	h := &Hub{config: config, name: newToken(), offers: map[token]*Binding{}, dialled: map[token]*link{}}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	return h
}

// Close implements medium.Medium.
func (h *Hub) Close() {
	h.cancel()
	done := make(chan struct{})
	go func() {
		h.running.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(closeWait):
	}
}

// Poll implements medium.Receiver.
func (h *Hub) Poll(bool) (found bool) {
	if !h.receiving.TryLock() {
		return false
	}
	for _, l := range h.links {
		// A frame that follows an empty look is likely to be alone, and looking for another costs a cache miss.
		idle := l.idle
		if l.idle = !l.pending(); !l.idle && idle {
			l.receive(1)
		} else if !l.idle {
			l.receive(medium.Batch)
		}
		found = found || !l.idle
	}
	h.receiving.Unlock()
	return found
}

// Drain implements medium.Receiver.
func (h *Hub) Drain() (more bool) {
	h.receiving.Lock()
	defer h.receiving.Unlock()
	for _, l := range h.links {
		if l.pending() {
			l.receive(medium.Batch)
			more = more || l.pending()
		}
	}
	return more
}

// Bypassed implements medium.Receiver.
func (h *Hub) Bypassed() bool { return false }

// Backlog implements medium.Sender. What does not fit a ring goes by the socket.
func (h *Hub) Backlog() int { return 0 }

// ZeroCopy implements medium.Sender.
func (h *Hub) ZeroCopy() bool { return true }

// Flush implements medium.Sender.
func (h *Hub) Flush() bool {
	for i, l := range h.written {
		l.wakePeer()
		l.written, h.written[i] = false, nil
	}
	h.written = h.written[:0]
	return true
}

// Watch implements medium.Sender.
func (h *Hub) Watch(watch bool) {
	if h.watched.Load() == watch {
		return
	}
	h.watched.Store(watch)
	for _, l := range h.links {
		if !watch {
			l.own.word(sleepOffset).Store(0)
		} else if l.announceSleep(); l.mayBePending() {
			go l.drainFunc()
		}
	}
}

// Observe implements medium.Sender.
func (h *Hub) Observe(packet.Health, packet.Inflow) {}

// Release implements medium.Sender. A Hub claims no ports.
func (h *Hub) Release(uint16) {}
