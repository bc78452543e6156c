package xdp

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/srcp/srcp/internal/medium/epoll"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// attachment is the port switch that a process's drivers share on one interface,
// and the goroutine that polls it while none of them does.
type attachment struct {
	*portswitch.Switch
	// users belongs to Interfaces.mu.
	users      int
	suspension *suspension

	mu sync.Mutex
	// pollers counts the Shares that have promised to poll. While there is none
	// the poller is armed, and watch does the polling.
	pollers int
	poller  *epoll.Poller
	stopped chan struct{}
}

// zeroCopyAttachments is a set, for the whole process.
var zeroCopyAttachments sync.Map

// Detaching reports whether a zero-copy attachment is left to users that are all draining.
func Detaching() bool {
	for key := range zeroCopyAttachments.Range {
		if a, _ := key.(*attachment); a.suspension.idle() {
			return true
		}
	}
	return false
}

// openAttachment must run in the link's namespace.
func openAttachment(namespace *netinfo.Namespace, link netinfo.Link, options Options) (*attachment, error) {
	if !options.Asked {
		if err := portswitch.Harmless(namespace, link); err != nil {
			return nil, fmt.Errorf("%w, so SRCP attaches only if asked: run srcpd, or set Config.Interface or SRCP_INTERFACE to %s, or use the path xdp", err, link.Name)
		}
	}
	s, err := portswitch.Open(namespace, link, portswitch.Options{Modes: options.Attach.Modes(link), BusyPoll: options.BusyPoll, Trusting: !options.Demanded})
	if err != nil {
		return nil, err
	}
	fds := make([]int, len(s.Queues))
	for i, q := range s.Queues {
		fds[i] = q.FD()
	}
	a := &attachment{Switch: s, stopped: make(chan struct{}), suspension: newSuspension(s, namespace, options.Logger)}
	if a.poller, err = epoll.New(fds...); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if s.ZeroCopy {
		zeroCopyAttachments.Store(a, nil)
	}
	a.poller.Arm()
	go a.watch()
	return a, nil
}

// close needs every port to have left.
func (a *attachment) close() {
	a.suspension.stop()
	a.poller.Close()
	<-a.stopped
	a.suspension.warnOfSettings(a.Close())
	zeroCopyAttachments.Delete(a)
}

// addPollers adds delta to the pollers. The poller is armed whenever one leaves,
// because those that remain may be between calls.
func (a *attachment) addPollers(delta int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pollers += delta; delta < 0 || a.pollers == 0 {
		a.poller.Arm()
	} else {
		a.poller.Disarm()
	}
}

func (a *attachment) watch() {
	defer close(a.stopped)
	for {
		if _, open := a.poller.Wait(); !open {
			return
		}
		// Between batches, the goroutines that they woke can answer, and take the polling over.
		for a.drainBatch() && !a.polled() {
			runtime.Gosched()
		}
		a.addPollers(0)
	}
}

func (a *attachment) polled() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.pollers > 0
}

// pending reports whether poll is worth calling. With busy polling, it is the call
// that brings packets.
func (a *attachment) pending() bool {
	return a.BusyPoll > 0 || slices.ContainsFunc(a.Queues, (*portswitch.Queue).Pending)
}

func (a *attachment) poll() (found bool) {
	for _, q := range a.Queues {
		found = q.Poll() || found
	}
	return found
}

func (a *attachment) drainBatch() (more bool) {
	for _, q := range a.Queues {
		more = q.DrainBatch() || more
	}
	return more
}

func (a *attachment) drain() {
	for _, q := range a.Queues {
		q.Drain()
	}
}
