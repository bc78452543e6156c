package farm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"
)

// batchTime is how long a result waits for others to share its message.
const batchTime = 10 * time.Millisecond

// serveStream works through one stream, and always returns an error.
func (c *corePool) serveStream(ctx context.Context, conn stream) (welcomed bool, err error) {
	leave := func() { _ = conn.Abort("the worker has left") }
	defer leave()
	defer context.AfterFunc(ctx, leave)()
	l := newLink(conn)
	if err := send(l, c.hello); err != nil {
		return false, retryableError{err}
	}
	w, err := receiveGreeting[welcome](l)
	switch {
	case err != nil:
		return false, retryableError{err}
	case w.Version > protocolVersion || max(w.Version, w.Latest) < c.hello.Version:
		return false, versionError(w.Version, protocolVersion)
	case !c.job.CompareAndSwap(nil, &w.Job) && *c.job.Load() != w.Job:
		// Its items may need another function.
		return false, fmt.Errorf("the coordinator at %s now runs another job", c.address)
	}
	c.noteConnection(nil)
	c.monitor.useThermostat(w.Thermostat)

	s := workerStream{corePool: c, link: l, orders: make(chan order), welcome: w, timeout: cmp.Or(min(w.Timeout, c.Timeout), max(w.Timeout, c.Timeout))}
	ctx, end := context.WithCancelCause(ctx)
	defer s.discardAll()
	defer s.helpers.Wait()
	defer leave()
	defer end(nil)
	s.helpers.Go(func() { end(s.readOrders(ctx)) })
	return true, s.loop(ctx)
}

// workerStream is a worker's end of one core's stream to the coordinator.
type workerStream struct {
	*corePool
	link    *link
	welcome welcome
	timeout time.Duration
	orders  chan order
	helpers sync.WaitGroup

	// These belong to loop. assignment is nil while the core is idle.
	assignment *assignment
	unsent     []*result
}

func (s *workerStream) discardAll() {
	if s.assignment != nil {
		s.unsent = append(s.unsent, s.assignment.results.take()...)
	}
	s.discardUnsent()
}

func (s *workerStream) readOrders(ctx context.Context) error {
	for {
		o, err := receive[order](s.link)
		switch {
		case err != nil:
			return retryableError{err}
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

func (s *workerStream) loop(ctx context.Context) error {
	now, changed := s.monitor.status()
	var due <-chan time.Time
	for err := send(s.link, now); ; {
		if errors.Is(err, ErrUnfit) || errors.Is(err, errProtocol) {
			return err
		} else if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
			return scratchError{err}
		} else if err != nil {
			return s.awaitEnd(ctx)
		}
		var ready, full, last <-chan struct{}
		if a := s.assignment; a != nil {
			ready, full, last = a.results.ready, a.results.full, a.last
		}
		flush := false
		select {
		case o := <-s.orders:
			err = s.onOrder(ctx, o)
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

func (s *workerStream) onOrder(ctx context.Context, o order) error {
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

// awaitEnd lets readOrders go on after a failed send, since it may yet find that the job is over.
func (s *workerStream) awaitEnd(ctx context.Context) error {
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
