package srcpd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

const (
	// After losing its daemon, a Link calls again at once, and then less and less often.
	minRedial, maxRedial = 10 * time.Millisecond, 500 * time.Millisecond
	// callInterval is the least time between two calls to a daemon that has never answered.
	callInterval = 2 * time.Second
)

var (
	errGone   = errors.New("srcpd has gone")
	errTooOld = fmt.Errorf("%w: it is too old to carry dialled streams: upgrade it", ipc.ErrRefused)
)

// Link is a driver's connection to srcpd. Its goroutine does all the waiting on the
// control socket, so that a daemon that is frozen holds up no packet. It is safe for concurrent use.
type Link struct {
	socket string
	client Client
	// changed is called when the daemon comes or goes, or may have changed its mind about anything.
	changed func()
	// heard has a token after any word from the daemon.
	heard chan struct{}

	ctx     context.Context
	stop    context.CancelFunc
	stopped sync.WaitGroup

	mu sync.Mutex
	// calling is set while the goroutine runs, which it last began to at calledAt.
	calling  bool
	calledAt time.Time
	// current is the live attachment. Without one, trouble says why, unless a call
	// is still unanswered.
	current *Rings
	trouble error
	// interfaces are those that the daemon last said it was set up for.
	interfaces []string
	// requests are the hops that the current daemon has been asked about.
	requests map[ipc.Hop]*Request
	// late is set from a wait in vain until the daemon is next heard.
	late bool
}

// Request asks the daemon to carry a hop's packets.
type Request struct {
	hop ipc.Hop
	// reply is nil until there is one, and replied is called whenever it changes.
	reply   atomic.Pointer[ipc.Verdict]
	replied func()
}

// Reply returns the daemon's last, or nil.
func (r *Request) Reply() *ipc.Verdict { return r.reply.Load() }

// NewLink returns one that has yet to Call. changed must not wait.
func NewLink(socket string, client Client, changed func()) *Link {
	l := &Link{socket: socket, client: client, changed: changed, heard: make(chan struct{}, 1)}
	l.ctx, l.stop = context.WithCancel(context.Background())
	return l
}

// Close must come before that of the Client's socket.
func (l *Link) Close() {
	l.mu.Lock()
	l.stop()
	l.mu.Unlock()
	l.stopped.Wait()
}

// Call starts to attach, unless that is under way or has lately failed.
func (l *Link) Call() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.calling && time.Since(l.calledAt) >= callInterval && l.ctx.Err() == nil {
		l.calling, l.calledAt = true, time.Now()
		l.stopped.Go(l.run)
	}
}

// CallNow is Call even after a recent failure, which it forgets.
func (l *Link) CallNow() {
	l.mu.Lock()
	if !l.calling {
		l.calledAt, l.trouble = time.Time{}, nil
	}
	l.mu.Unlock()
	l.Call()
}

// run gives up if its first call fails, so that a host without a daemon pays
// nothing. Once it has had one, it waits for its return.
func (l *Link) run() {
	for wait, hadOne := minRedial, false; ; wait = min(2*wait, maxRedial) {
		a, err := ipc.Attach(l.ctx, l.socket, l.client.Socket)
		if err == nil && l.client.Port == 0 && a.MaxPorts == 0 {
			newRings(a, l.client).abandon()
			err = errTooOld
		}
		switch {
		case err == nil:
			wait, hadOne = minRedial, true
			l.serve(newRings(a, l.client))
			err = fmt.Errorf("srcpd at %s has gone", l.socket)
		case errors.Is(err, ipc.ErrRefused):
			hadOne = false
		}
		l.update(func() (then func()) {
			if l.trouble == nil || l.trouble.Error() != err.Error() {
				then = l.changed
			}
			l.current, l.requests, l.trouble, l.calling = nil, nil, err, hadOne
			return then
		})
		if !hadOne {
			return
		}
		select {
		case <-l.ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// update runs change under the lock, and then what that returns, if anything.
func (l *Link) update(change func() (then func())) {
	l.mu.Lock()
	l.late = false
	then := change()
	l.mu.Unlock()
	select {
	case l.heard <- struct{}{}:
	default:
	}
	if then != nil {
		then()
	}
}

// serve takes the daemon's notices until one side hangs up.
func (l *Link) serve(p *Rings) {
	defer p.abandon()
	defer context.AfterFunc(l.ctx, func() { _ = p.attachment.Control.Close() })()
	l.update(func() func() {
		l.current, l.trouble, l.interfaces, l.requests = p, nil, p.Interfaces(), map[ipc.Hop]*Request{}
		return l.changed
	})
	for {
		notice, err := ipc.Receive[ipc.Notice](p.attachment.Control)
		if err != nil {
			return
		}
		l.update(func() func() {
			if notice == (ipc.Notice{}) {
				return l.changed
			}
			if asked := l.requests[notice.Hop]; asked != nil {
				if old := asked.reply.Load(); old == nil || *old != notice.Verdict {
					asked.reply.Store(&notice.Verdict)
					return asked.replied
				}
			}
			return nil
		})
	}
}

// await returns once done, which it calls under the lock, or after timeout. It
// does not wait again for a daemon that has kept it waiting in vain.
func (l *Link) await(timeout time.Duration, done func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for giveUpAt := time.Now().Add(timeout); timeout > 0 && !done() && !l.late; {
		l.mu.Unlock()
		timedOut := false
		select {
		case <-l.heard:
		case <-time.After(time.Until(giveUpAt)):
			timedOut = true
		}
		l.mu.Lock()
		l.late = timedOut && !done()
	}
}

// Rings returns the live attachment, or why there is none. It waits a while
// for the outcome of a first call.
func (l *Link) Rings(timeout time.Duration) (*Rings, error) {
	l.await(timeout, func() bool { return l.current != nil || l.trouble != nil })
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil && l.trouble == nil {
		return nil, ipc.Unanswered(l.socket)
	}
	return l.current, l.trouble
}

// Interfaces returns the interfaces that a daemon, alive or not, was told to serve.
func (l *Link) Interfaces() []string {
	l.mu.Lock()
	names, attached := l.interfaces, l.current != nil
	l.mu.Unlock()
	if attached {
		return names
	}
	setup := ipc.ReadSetup(l.socket)
	if ours, err := ipc.NamespaceOf(l.client.Socket); err != nil || ours != setup.Namespace {
		return names
	}
	return setup.Interfaces
}

// Ask returns the Request for hop. It puts the question to p if that is new, or
// has not been granted; the daemon reports by itself when it takes a grant back.
func (l *Link) Ask(p *Rings, hop ipc.Hop, timeout time.Duration, replied func()) *Request {
	l.mu.Lock()
	asked := l.requests[hop]
	if asked == nil {
		if asked = (&Request{hop: hop, replied: replied}); l.current == p {
			l.requests[hop] = asked
		}
	}
	l.mu.Unlock()
	// If there is no room for the question, the next look at the route repeats it.
	if v := asked.reply.Load(); (v == nil || v.MaxSize == 0) && ipc.TrySend(p.attachment.Control, hop) {
		l.await(timeout, func() bool { return asked.reply.Load() != nil || l.current != p })
	}
	return asked
}

// Forget ends the interest in a Request, which may be nil.
func (l *Link) Forget(asked *Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if asked != nil && l.requests[asked.hop] == asked {
		delete(l.requests, asked.hop)
	}
}
