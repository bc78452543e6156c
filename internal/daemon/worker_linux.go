package daemon

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/driver/spin"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
)

const (
	// doorbellInterval is how often a busy worker listens for clients that were asleep.
	doorbellInterval = 10 * time.Microsecond
	// blockedRetry is how long a worker sleeps, in milliseconds, while an interface
	// takes no more frames.
	blockedRetry = 1
	unpinned     = -1
)

// worker moves the packets of some queues and some clients.
//
// It polls only the clients that have sent lately, so a thousand idle ones cost
// nothing. The others have their wake-up flag set, and ring a doorbell.
type worker struct {
	daemon     *Daemon
	index, cpu int
	sockets    *socketLookup
	// epoll holds the queues, the clients' doorbells, and wakeFD, which is an eventfd.
	epoll, wakeFD int
	events        [64]unix.EpollEvent
	crowding      spin.Crowding
	// These spare Status the lock, and order nothing.
	queueCount, clientCount atomic.Int32

	// mu guards the rest. The worker holds it for a turn at a time.
	mu      sync.Mutex
	queues  []*portswitch.Queue
	clients map[int32]*client // by their doorbells
	awake   []*client
	// open is the sender with frames reserved, and blocked are those with frames
	// that their interface has not taken yet.
	open    *portswitch.Sender
	blocked []*portswitch.Sender
}

func (d *Daemon) startWorkers() error {
	cpus := d.config.CPUs
	if len(cpus) == 0 {
		cpus = []int{unpinned}
	}
	for i, cpu := range cpus {
		w := &worker{daemon: d, index: i, cpu: cpu, epoll: -1, wakeFD: -1, clients: map[int32]*client{}}
		d.workers = append(d.workers, w)
		if err := w.start(); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) start() (err error) {
	if w.sockets, err = newSocketLookup(); err != nil {
		return err
	}
	if w.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err == nil {
		w.wakeFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC)
	}
	if err == nil {
		err = w.listen(w.wakeFD, unix.EPOLLIN|unix.EPOLLET)
	}
	if err != nil {
		return fmt.Errorf("setting up a worker: %w", err)
	}
	pinned := make(chan error)
	w.daemon.goroutines.Go(func() {
		err := w.pin()
		if pinned <- err; err == nil {
			w.run()
		}
	})
	return <-pinned
}

// pin never unlocks the thread, which therefore ends with the worker.
func (w *worker) pin() error {
	if w.cpu == unpinned {
		return nil
	}
	runtime.LockOSThread()
	var only unix.CPUSet
	only.Set(w.cpu)
	if err := unix.SchedSetaffinity(0, &only); err != nil {
		return fmt.Errorf("pinning a worker to CPU %d: %w (it is offline, or not among those that srcpd may use)", w.cpu, err)
	}
	return nil
}

func (w *worker) listen(fd int, events uint32) error {
	return unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}

// ignore is needed even before a close, since a client holds its doorbell open too.
func (w *worker) ignore(fd int) { _ = unix.EpollCtl(w.epoll, unix.EPOLL_CTL_DEL, fd, nil) }

// interrupt ends the worker's sleep.
func (w *worker) interrupt() { _, _ = unix.Write(w.wakeFD, binary.NativeEndian.AppendUint64(nil, 1)) }

func (w *worker) close() {
	if w.sockets != nil {
		w.sockets.close()
	}
	ipc.CloseAll([]int{w.epoll, w.wakeFD})
}

func (d *Daemon) leastLoaded(load func(ipc.WorkerStatus) int) *worker {
	return slices.MinFunc(d.workers, func(a, b *worker) int { return cmp.Compare(load(a.status()), load(b.status())) })
}

func (w *worker) addQueue(q *portswitch.Queue) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queues = append(w.queues, q)
	w.queueCount.Store(int32(len(w.queues)))
	return w.listen(q.FD(), unix.EPOLLIN)
}

// forgetLocked lets go of an egress that is about to close.
func (w *worker) forgetLocked(e *egress) {
	for _, q := range e.Queues {
		w.ignore(q.FD())
	}
	w.queues = slices.DeleteFunc(w.queues, func(q *portswitch.Queue) bool { return slices.Contains(e.Queues, q) })
	w.queueCount.Store(int32(len(w.queues)))
	w.blocked = slices.DeleteFunc(w.blocked, func(s *portswitch.Sender) bool { return s == &e.senders[w.index] })
}

func (w *worker) addClient(c *client) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	c.rings.In.SetNeedsWakeup(true)
	if err := w.listen(c.rings.Bell, unix.EPOLLIN|unix.EPOLLET); err != nil {
		return fmt.Errorf("watching the client's doorbell: %w", err)
	}
	w.clients[int32(c.rings.Bell)] = c
	w.clientCount.Add(1)
	return nil
}

func (w *worker) removeClient(c *client) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ignore(c.rings.Bell)
	delete(w.clients, int32(c.rings.Bell))
	w.clientCount.Add(-1)
	w.awake = slices.DeleteFunc(w.awake, func(other *client) bool { return other == c })
}

func (w *worker) run() {
	d := w.daemon
	var spinUntil, listenAt instant
	var ready []unix.EpollEvent
	for d.ctx.Err() == nil {
		now := d.now()
		spinning := now < spinUntil && !w.crowding.Resting(now)
		busy, blocked := w.turn(now, ready, spinning)
		ready = nil
		switch {
		case busy:
			spinUntil = d.now() + d.config.SpinTime
		case spinning:
			// The client that we wait for may need this very core.
			spin.YieldThread()
			w.crowding.Yielded(now, d.now()-now)
		case blocked:
			ready = w.wait(blockedRetry)
			continue
		default:
			ready = w.wait(-1)
			continue
		}
		if now >= listenAt {
			ready, listenAt = w.wait(0), now+doorbellInterval
		}
	}
}

// wait returns the descriptors that have become ready.
func (w *worker) wait(milliseconds int) []unix.EpollEvent {
	n, _ := unix.EpollWait(w.epoll, w.events[:], milliseconds) // EINTR is a wake-up like any other.
	return w.events[:max(n, 0)]
}

// turn serves each queue and each client once. If it was neither spinning nor
// busy, every client is now asleep or blocked.
func (w *worker) turn(now instant, ready []unix.EpollEvent, spinning bool) (busy, blocked bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, event := range ready {
		if c := w.clients[event.Fd]; c != nil && !c.outbound.awake {
			c.outbound.awake, w.awake = true, append(w.awake, c)
			c.rings.In.SetNeedsWakeup(false)
		}
	}
	w.blocked = slices.DeleteFunc(w.blocked, (*portswitch.Sender).Flush)
	busy = w.receive()
	for i := 0; i < len(w.awake); i++ {
		c := w.awake[i]
		switch o := &c.outbound; {
		case w.forward(c, now):
			// Arrivals get a turn after each batch, or many senders would crowd them out.
			w.receive()
			now = w.daemon.now()
			busy, o.sleepAt = true, now+w.daemon.config.SpinTime
		case o.waiting():
			blocked = true
		case now < o.sleepAt && (spinning || busy):
		default:
			// One more look follows the flag. It goes by our own count of the ring,
			// since the client could keep the shared one unequal for ever.
			c.rings.In.SetNeedsWakeup(true)
			if w.forward(c, now) || o.waiting() {
				c.rings.In.SetNeedsWakeup(false)
				busy = true
			} else {
				o.awake, w.awake = false, slices.Delete(w.awake, i, i+1)
				i--
			}
		}
	}
	if blocked && len(w.awake) > 1 {
		// Whoever comes first gets the next free frames.
		w.awake = append(w.awake[1:], w.awake[0])
	}
	return busy, blocked || len(w.blocked) > 0
}

func (w *worker) receive() (found bool) {
	for _, q := range w.queues {
		if q.Poll() {
			w.deliverDeferred()
			found = true
		}
	}
	return found
}

// senderOn keeps at most one sender open, so that workers cannot deadlock.
func (w *worker) senderOn(e *egress) *portswitch.Sender {
	if s := &e.senders[w.index]; s != w.open {
		w.flush()
		w.open = s
	}
	return w.open
}

func (w *worker) flush() {
	if s := w.open; s != nil && !s.Flush() && !slices.Contains(w.blocked, s) {
		w.blocked = append(w.blocked, s)
	}
	w.open = nil
}
