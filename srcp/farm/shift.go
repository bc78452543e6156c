package farm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"sync"
	"time"

	"github.com/srcp/srcp/srcp"
)

const (
	// retryPause is the wait between tries for the coordinator.
	retryPause = 250 * time.Millisecond
	// A try gets firstTry, and twice as long after each silent one, up to longestTry.
	firstTry, longestTry = time.Second, 8 * time.Second
	// batchTime is how long a result waits for others to share its message.
	batchTime = 10 * time.Millisecond
)

// absence is a failure after which the coordinator may come back.
type absence struct{ error }

// Error leaves out the address, which the caller gives, and the count of lost messages, which no longer matter.
func (a absence) Error() string {
	peer, ok := errors.AsType[*srcp.PeerError](a.error)
	if !ok {
		return a.error.Error()
	}
	return cmp.Or(peer.Detail, peer.Err.Error())
}

func (a absence) Unwrap() error { return a.error }

// persist keeps one core at work. It returns why the whole worker should end.
func (c *crew) persist(ctx context.Context) error {
	for since, try := time.Now(), firstTry; ; {
		conn, err := c.dial(ctx, try)
		if err == nil {
			var welcomed bool
			if welcomed, err = c.attend(ctx, conn); welcomed {
				since, try = time.Now(), firstTry
			}
		} else if errors.Is(err, context.DeadlineExceeded) {
			try, err = min(2*try, longestTry), absence{errors.New("there is no answer")}
		}
		if _, passing := errors.AsType[absence](err); !passing || ctx.Err() != nil {
			return err
		}
		if c.Patience > 0 && time.Since(since) > c.Patience {
			return fmt.Errorf("no coordinator at %s for %v: %w", c.address, c.Patience, err)
		}
		c.noteTrouble(err)
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
		}
	}
}

func (c *crew) noteTrouble(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.troubled != (err != nil) && c.OnConnect != nil {
		c.OnConnect(err)
	}
	c.troubled = err != nil
}

func (c *crew) dial(ctx context.Context, limit time.Duration) (stream, error) {
	if c.local != nil {
		return c.local.connect(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	conn, err := srcp.Dial(ctx, c.address, network(c.Network))
	_, byPeer := errors.AsType[*srcp.PeerError](err)
	// A pod's name appears only when the pod does.
	_, byName := errors.AsType[*net.DNSError](err)
	switch {
	case errors.Is(err, srcp.ErrKey):
		return nil, fmt.Errorf("give the coordinator and its workers the same key: %w", err)
	case errors.Is(err, srcp.ErrTLS):
		return nil, err
	case byName || byPeer && !errors.Is(err, srcp.ErrNoPath):
		return nil, absence{err}
	}
	return conn, err
}

// attend works through one stream, and always returns an error.
func (c *crew) attend(ctx context.Context, conn stream) (welcomed bool, err error) {
	leave := func() { _ = conn.Abort("the worker has left") }
	defer leave()
	defer context.AfterFunc(ctx, leave)()
	l := newLink(conn)
	if err := send(l, c.hello); err != nil {
		return false, absence{err}
	}
	w, err := receiveGreeting[welcome](l)
	switch {
	case err != nil:
		return false, absence{err}
	case w.Version > protocolVersion || max(w.Version, w.Latest) < c.hello.Version:
		return false, versionError(w.Version, protocolVersion)
	case !c.job.CompareAndSwap(nil, &w.Job) && *c.job.Load() != w.Job:
		// Its items may need another function.
		return false, fmt.Errorf("the coordinator at %s now runs another job", c.address)
	}
	c.noteTrouble(nil)
	c.monitor.useThermostat(w.Thermostat)

	s := shift{crew: c, link: l, orders: make(chan order), welcome: w, timeout: cmp.Or(min(w.Timeout, c.Timeout), max(w.Timeout, c.Timeout))}
	ctx, end := context.WithCancelCause(ctx)
	defer s.discardAll()
	defer s.helpers.Wait()
	defer leave()
	defer end(nil)
	s.helpers.Go(func() { end(s.listen(ctx)) })
	return true, s.obey(ctx)
}

// shift is one core's time with one coordinator.
type shift struct {
	*crew
	link    *link
	welcome welcome
	timeout time.Duration
	orders  chan order
	helpers sync.WaitGroup

	// These belong to obey. assignment is nil while the core is idle.
	assignment *assignment
	unsent     []*result
}

func (s *shift) discardAll() {
	if s.assignment != nil {
		s.unsent = append(s.unsent, s.assignment.results.take()...)
	}
	s.discardUnsent()
}

func (s *shift) listen(ctx context.Context) error {
	for {
		o, err := receive[order](s.link)
		switch {
		case err != nil:
			return absence{err}
		case o.End && o.Failure != "":
			return fmt.Errorf("%w: %s", ErrJobFailed, brief(o.Failure))
		case o.End:
			return errDone
		}
		select {
		case s.orders <- o:
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *shift) obey(ctx context.Context) error {
	now, changed := s.monitor.status()
	var due <-chan time.Time
	for err := send(s.link, now); ; {
		if errors.Is(err, ErrUnfit) || errors.Is(err, errProtocol) {
			return err
		} else if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
			return scratchError{err}
		} else if err != nil {
			return s.awaitVerdict(ctx)
		}
		var ready, full, last <-chan struct{}
		if a := s.assignment; a != nil {
			ready, full, last = a.results.ready, a.results.full, a.last
		}
		flush := false
		select {
		case o := <-s.orders:
			err = s.follow(ctx, o)
		case <-ready:
			due = time.After(batchTime)
		case <-due:
			flush = s.assignment != nil
		case <-full:
			flush = true
		case <-last:
			flush = true
		case <-changed:
			now, changed = s.monitor.status()
			err = send(s.link, now)
		case <-ctx.Done():
		}
		// A chunk that was cut short has not failed.
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if flush {
			err = s.sendResults()
		}
	}
}

var errProtocol = errors.New("the coordinator broke the farm protocol")

func (s *shift) follow(ctx context.Context, o order) error {
	switch {
	case o.Chunk != nil && (s.assignment != nil || !o.Chunk.wellFormed()):
		return errProtocol
	case o.Chunk != nil:
		s.assignment = s.start(ctx, *o.Chunk)
	case s.assignment == nil:
		// The chunk ended while the order was on its way.
	case o.Trim && s.eachItem:
		now, _ := s.monitor.status()
		now.End = s.assignment.trim()
		return send(s.link, now)
	case o.Drop:
		s.assignment.drop()
	}
	return nil
}

// awaitVerdict lets the listener read on after a failed send, since it may yet find that the job is over.
func (s *shift) awaitVerdict(ctx context.Context) error {
	for {
		select {
		case <-s.orders:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (c *Chunk) wellFormed() bool {
	return c.From >= 0 && c.From < c.To && c.To-c.From <= maxChunk && (len(c.Inputs) == 0 || len(c.Inputs) == c.To-c.From)
}
