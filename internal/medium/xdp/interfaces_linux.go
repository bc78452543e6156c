package xdp

import (
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// A failed attachment can take two seconds, and may disturb the link. The next
// try is put off by retryFactor times as long, up to maxRetryWait.
const (
	retryFactor  = 100
	maxRetryWait = 2 * time.Minute
)

// Options are the user's choices. Those of an interface's first user decide how it is attached.
type Options struct {
	Attach   portswitch.Attach
	BusyPoll time.Duration
	// Asked is set if the user has said anything about XDP, and Demanded if that was the path xdp.
	Asked, Demanded bool
	Logger          *slog.Logger
}

// Interfaces is the attachments of one network namespace. It is safe for concurrent use.
type Interfaces struct {
	namespace *netinfo.Namespace

	// mu is held while attaching.
	mu          sync.Mutex
	attachments map[int]*attachment // by interface index
	failures    map[attempt]failure
}

// attempt is what decides whether attaching succeeds.
type attempt struct {
	link            int
	attach          portswitch.Attach
	busyPoll        time.Duration
	asked, demanded bool
}

type failure struct {
	err     error
	retryAt time.Time
}

// NewInterfaces returns one without attachments.
func NewInterfaces(namespace *netinfo.Namespace) *Interfaces {
	return &Interfaces{namespace: namespace, attachments: map[int]*attachment{}, failures: map[attempt]failure{}}
}

// Join returns an active Share of the interface's attachment. Making that takes tens of
// milliseconds. It repeats a recent failure without trying again.
func (h *Interfaces) Join(link netinfo.Link, options Options, handler medium.Handler) (*Share, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	start, key := time.Now(), attempt{link.Index, options.Attach, options.BusyPoll, options.Asked, options.Demanded}
	if last := h.failures[key]; start.Before(last.retryAt) && h.attachments[link.Index] == nil {
		return nil, last.err
	}
	a, err := h.joinLocked(link.Index, options)
	if err == nil {
		return newShare(h, a, handler), nil
	}
	err = fmt.Errorf("AF_XDP on %s: %w", link.Name, err)
	// Seeing that a program is still there costs next to nothing.
	if !link.HasXDP {
		maps.DeleteFunc(h.failures, func(_ attempt, old failure) bool { return start.After(old.retryAt) })
		h.failures[key] = failure{err, time.Now().Add(min(retryFactor*time.Since(start), maxRetryWait))}
	}
	return nil, err
}

func (h *Interfaces) joinLocked(index int, options Options) (*attachment, error) {
	a := h.attachments[index]
	if a != nil && a.Detached() {
		_ = a.suspension.resume() // It can only fail, but that gives up the reservation.
		delete(h.attachments, index)
		a = nil
	}
	if a == nil {
		// The caller's look may have caught a program of ours that has since gone.
		link, err := h.namespace.LinkByIndex(index)
		if err != nil {
			return nil, err
		}
		err = h.namespace.Do(func() (err error) {
			a, err = openAttachment(h.namespace, link, options)
			return err
		})
		if err != nil {
			return nil, err
		}
		h.attachments[index] = a
	}
	a.suspension.activate(1)
	if options.Demanded || options.Attach != portswitch.AttachAuto {
		// A new attachment has nothing to resume, so a failure leaves none without users.
		if err := a.suspension.forbid(); err != nil {
			a.suspension.activate(-1)
			return nil, err
		}
	}
	a.users++
	return a, nil
}

func (h *Interfaces) leave(a *attachment) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if a.users--; a.users == 0 {
		if h.attachments[a.Link.Index] == a {
			delete(h.attachments, a.Link.Index)
		}
		a.close()
	}
}
