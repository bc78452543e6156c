package ipc

import (
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"
)

// doorbell is an eventfd that is rung and never read. Its listener polls it
// edge-triggered, and the count would take millennia to fill.
type doorbell int

// newDoorbell starts at one, so that polling it anew always gives an event.
func newDoorbell() (doorbell, error) {
	fd, err := unix.Eventfd(1, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return -1, fmt.Errorf("creating an eventfd: %w", err)
	}
	return doorbell(fd), nil
}

func (b doorbell) ring() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	_, _ = unix.Write(int(b), one[:]) // Only a full count makes it fail.
}

// pollOnly returns a descriptor that is readable when b is, but gives no hold on b. A
// client that had the eventfd itself could fill it, clear O_NONBLOCK, and so
// block the daemon in ring.
func (b doorbell) pollOnly() (int, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return -1, fmt.Errorf("creating an epoll set: %w", err)
	}
	if err := unix.EpollCtl(fd, unix.EPOLL_CTL_ADD, int(b), &unix.EpollEvent{Events: unix.EPOLLIN}); err != nil {
		_ = unix.Close(fd)
		return -1, fmt.Errorf("watching an eventfd: %w", err)
	}
	return fd, nil
}

// Rings is one side's view of a client's two queues. In and Out may each be used
// by a different goroutine.
type Rings struct {
	memory
	In  Reader
	Out Writer
	// Bell has an edge when the other side has published to In, and In's wake-up
	// flag was set. Poll it with EPOLLET, and never read it.
	Bell  int
	their doorbell
}

// Announce publishes what was Put in Out, and wakes the other side if it sleeps.
func (r *Rings) Announce() {
	if r.Out.Publish(); r.Out.NeedsWakeup() {
		r.their.ring()
	}
}

// Close unmaps the memory. No other call may be in progress or follow.
func (r *Rings) Close() {
	_ = unix.Munmap(r.bytes)
	CloseAll([]int{r.Bell, int(r.their)})
}

// ClientRings is the client's side.
type ClientRings struct{ Rings }

// OpenClientRings takes over the descriptors of a Welcome, even if it fails.
func OpenClientRings(fds []int, slotSize int) (*ClientRings, error) {
	const shared = 3
	if len(fds) != shared {
		CloseAll(fds)
		return nil, ErrMalformed
	}
	m, err := mapMemory(fds[0], slotSize)
	if err != nil {
		CloseAll(fds)
		return nil, err
	}
	CloseAll(fds[:1])
	return &ClientRings{Rings{memory: m, In: m.reader(receiveLayout), Out: m.writer(sendLayout), their: doorbell(fds[1]), Bell: fds[2]}}, nil
}

// Publish shows the daemon the client's health, without waking it.
func (r *ClientRings) Publish(h Health) {
	words := r.health()
	words.retransmissions.Store(h.Retransmissions)
	words.roundTrip.Store(int64(h.RoundTrip))
}

// DaemonRings is the daemon's side.
type DaemonRings struct {
	Rings
	// file and clientPoll are held only to be passed on.
	file, clientPoll int
}

// NewDaemonRings makes a client's memory and doorbells.
func NewDaemonRings(slotSize int) (r *DaemonRings, err error) {
	r = &DaemonRings{Rings: Rings{Bell: -1, their: -1}, file: -1, clientPoll: -1}
	if err := r.open(slotSize); err != nil {
		r.Close()
		return nil, err
	}
	r.In, r.Out = r.reader(sendLayout), r.writer(receiveLayout)
	return r, nil
}

func (r *DaemonRings) open(slotSize int) (err error) {
	if r.file, err = newMemoryFile(slotSize); err != nil {
		return err
	}
	if r.memory, err = mapMemory(r.file, slotSize); err != nil {
		return err
	}
	ours, err := newDoorbell()
	if r.Bell = int(ours); err != nil {
		return err
	}
	if r.their, err = newDoorbell(); err != nil {
		return err
	}
	r.clientPoll, err = r.their.pollOnly()
	return err
}

// Share passes the descriptors of a Welcome to send, and then closes those that
// only the client needs.
func (r *DaemonRings) Share(send func(fds ...int) error) error {
	err := send(r.file, r.Bell, r.clientPoll)
	CloseAll([]int{r.file, r.clientPoll})
	r.file, r.clientPoll = -1, -1
	return err
}

// Close also frees the pages, which are charged to the daemon, in case the client
// keeps its mapping. To the client they then read as zero.
func (r *DaemonRings) Close() {
	_ = unix.Madvise(r.bytes, unix.MADV_REMOVE) // At worst they go with the client.
	r.Rings.Close()
	CloseAll([]int{r.file, r.clientPoll})
}
