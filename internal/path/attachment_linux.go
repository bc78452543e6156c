//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// attachment is the port switch that a process's Sets share on one interface,
// and the goroutine that polls it while none of them does.
type attachment struct {
	*portswitch.Switch
	// users belongs to host.mu.
	users      int
	suspension *suspension

	mu sync.Mutex
	// attendants counts the Sets that have promised to poll. While there is none
	// the poller is armed, and watch does the polling.
	attendants int
	poller     *poller
	stopped    chan struct{}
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

// asksToAttach reports whether the user has said anything about XDP.
func (c *Config) asksToAttach() bool { return c.insistsOnProgram() || c.Interface != "" }

// insistsOnProgram reports whether the user has asked for XDP, or for one of its modes.
func (c *Config) insistsOnProgram() bool { return c.Mode != Auto || c.Attach != portswitch.AttachAuto }

// openAttachment must run in the link's namespace.
func openAttachment(namespace *netinfo.Namespace, link netinfo.Link, config *Config) (*attachment, error) {
	if !config.asksToAttach() {
		if err := portswitch.Harmless(namespace, link); err != nil {
			return nil, fmt.Errorf("%w, so SRCP attaches only if asked: run srcpd, or set Config.Interface or SRCP_INTERFACE to %s, or use the path xdp", err, link.Name)
		}
	}
	s, err := portswitch.Open(namespace, link, portswitch.Options{Modes: config.Attach.Modes(link), BusyPoll: config.BusyPoll, Trusting: config.Mode == Auto})
	if err != nil {
		return nil, err
	}
	fds := make([]int, len(s.Queues))
	for i, q := range s.Queues {
		fds[i] = q.FD()
	}
	a := &attachment{Switch: s, stopped: make(chan struct{}), suspension: newSuspension(s, namespace, config.Logger)}
	if a.poller, err = newPoller(fds...); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if s.ZeroCopy {
		zeroCopyAttachments.Store(a, nil)
	}
	a.poller.arm()
	go a.watch()
	return a, nil
}

// close needs every port to have left.
func (a *attachment) close() {
	a.suspension.stop()
	a.poller.close()
	<-a.stopped
	a.suspension.warnOfSettings(a.Close())
	zeroCopyAttachments.Delete(a)
}

// attend adds delta to the attendants. The poller is armed whenever one leaves,
// because those that remain may be between calls.
func (a *attachment) attend(delta int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.attendants += delta; delta < 0 || a.attendants == 0 {
		a.poller.arm()
	} else {
		a.poller.disarm()
	}
}

func (a *attachment) watch() {
	defer close(a.stopped)
	for {
		if _, open := a.poller.wait(); !open {
			return
		}
		a.drain()
		a.attend(0)
	}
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

func (a *attachment) drain() {
	for _, q := range a.Queues {
		q.Drain()
	}
}
