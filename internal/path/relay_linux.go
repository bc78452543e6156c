//go:build linux && !android && !srcp_portable

package path

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

// After losing its daemon, a Set calls again at once, and then less and less often.
const minRedial, maxRedial = 10 * time.Millisecond, 500 * time.Millisecond

// relay is a Set's standing with srcpd. Its goroutine does all the waiting on the
// control socket, so that a daemon that is frozen holds up no packet.
type relay struct {
	socket string
	udp    int
	// news grows when the daemon comes or goes, or may have changed its mind about
	// anything. It only tells a hop to look again.
	news atomic.Uint64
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
	current *daemonPort
	trouble error
	// interfaces are those that the daemon last said it was set up for.
	interfaces []string
	// petitions are the hops that the current daemon has been asked about.
	petitions map[ipc.Hop]*petition
	// late is set from a wait in vain until the daemon is next heard.
	late bool
}

// petition is a question to the daemon, and its answer.
type petition struct {
	hop ipc.Hop
	// verdict is nil until there is one.
	verdict atomic.Pointer[ipc.Verdict]
}

func newRelay(socket string, udp int) *relay {
	r := &relay{socket: socket, udp: udp, heard: make(chan struct{}, 1)}
	r.ctx, r.stop = context.WithCancel(context.Background())
	return r
}

// close must come before the UDP socket's.
func (r *relay) close() {
	r.stop()
	r.stopped.Wait()
}

// call starts to attach, unless that is under way or has failed within refreshAge.
func (r *relay) call() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.calling && time.Since(r.calledAt) >= refreshAge && !r.knownAbsentLocked() {
		r.calling, r.calledAt = true, time.Now()
		r.stopped.Go(r.run)
	}
}

// absence is a call that found no daemon.
type absence struct {
	socket string
	at     time.Time
}

// lastAbsence is the process's. It only spares calls, and orders nothing.
var lastAbsence atomic.Pointer[absence]

// knownAbsentLocked reports whether another relay has just learnt what this one learnt last
// time. Without that, each of many idle streams would call again at every keepalive.
func (r *relay) knownAbsentLocked() bool {
	a := lastAbsence.Load()
	return a != nil && a.socket == r.socket && time.Since(a.at) < lookupAge && errors.Is(r.trouble, ipc.ErrAbsent)
}

// postpone makes the next call wait, as if one had failed for the given reason.
func (r *relay) postpone(reason error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calledAt, r.trouble = time.Now(), reason
}

// run gives up if its first call fails, so that a host without a daemon pays
// nothing. Once it has had one, it waits for its return.
func (r *relay) run() {
	for wait, hadOne := minRedial, false; ; wait = min(2*wait, maxRedial) {
		a, err := ipc.Attach(r.ctx, r.socket, r.udp)
		switch {
		case err == nil:
			wait, hadOne = minRedial, true
			r.serve(newDaemonPort(a))
			err = fmt.Errorf("srcpd at %s has gone", r.socket)
		case errors.Is(err, ipc.ErrRefused):
			hadOne = false
		case errors.Is(err, ipc.ErrAbsent):
			lastAbsence.Store(&absence{r.socket, time.Now()})
		}
		r.update(func() bool {
			changed := r.trouble == nil || r.trouble.Error() != err.Error()
			r.current, r.petitions, r.trouble, r.calling = nil, nil, err, hadOne
			return changed
		})
		if !hadOne {
			return
		}
		select {
		case <-r.ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// update runs change under the lock. If that reports true, every hop looks again.
func (r *relay) update(change func() bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.late = false; change() {
		r.news.Add(1)
	}
	select {
	case r.heard <- struct{}{}:
	default:
	}
}

// serve takes the daemon's notices until one side hangs up.
func (r *relay) serve(p *daemonPort) {
	defer p.abandon()
	defer context.AfterFunc(r.ctx, func() { _ = p.Control.Close() })()
	r.update(func() bool {
		r.current, r.trouble, r.interfaces, r.petitions = p, nil, p.Interfaces, map[ipc.Hop]*petition{}
		return true
	})
	for {
		notice, err := ipc.Receive[ipc.Notice](p.Control)
		if err != nil {
			return
		}
		r.update(func() bool {
			if asked := r.petitions[notice.Hop]; asked != nil {
				if old := asked.verdict.Load(); old == nil || *old != notice.Verdict {
					asked.verdict.Store(&notice.Verdict)
				}
			}
			return notice == ipc.Notice{}
		})
	}
}

// await returns once done, which it calls under the lock, or after patience. It
// does not wait again for a daemon that has kept it waiting in vain.
func (r *relay) await(patience time.Duration, done func() bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for giveUpAt := time.Now().Add(patience); patience > 0 && !done() && !r.late; {
		r.mu.Unlock()
		timedOut := false
		select {
		case <-r.heard:
		case <-time.After(time.Until(giveUpAt)):
			timedOut = true
		}
		r.mu.Lock()
		r.late = timedOut && !done()
	}
}

// attachment returns the live attachment, or why there is none. It waits a while
// for the outcome of a first call.
func (r *relay) attachment(patience time.Duration) (*daemonPort, error) {
	r.await(patience, func() bool { return r.current != nil || r.trouble != nil })
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == nil && r.trouble == nil {
		return nil, ipc.Unanswered(r.socket)
	}
	return r.current, r.trouble
}

// daemonInterfaces returns the interfaces that a daemon, alive or not, was told to serve.
func (r *relay) daemonInterfaces() []string {
	r.mu.Lock()
	names, attached := r.interfaces, r.current != nil
	r.mu.Unlock()
	if attached {
		return names
	}
	setup := ipc.ReadSetup(r.socket)
	if ours, err := ipc.NamespaceOf(r.udp); err != nil || ours != setup.Namespace {
		return names
	}
	return setup.Interfaces
}

// ask returns the petition for hop. It puts the question to p if that is new, or
// has not been granted; the daemon reports by itself when it takes a grant back.
func (r *relay) ask(p *daemonPort, hop ipc.Hop, patience time.Duration) *petition {
	r.mu.Lock()
	asked := r.petitions[hop]
	if asked == nil {
		if asked = (&petition{hop: hop}); r.current == p {
			r.petitions[hop] = asked
		}
	}
	r.mu.Unlock()
	// If there is no room for the question, the next look at the route repeats it.
	if v := asked.verdict.Load(); (v == nil || v.MaxSize == 0) && ipc.TrySend(p.Control, hop) {
		r.await(patience, func() bool { return asked.verdict.Load() != nil || r.current != p })
	}
	return asked
}

func (r *relay) forget(asked *petition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.petitions[asked.hop] == asked {
		delete(r.petitions, asked.hop)
	}
}
