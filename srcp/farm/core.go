package farm

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// core is the coordinator's end of one of a worker's streams.
type core struct {
	hello
	link *link
	// orders has room for all that can be on their way: a chunk, its Trim and Drop, and the last one's.
	orders chan order

	// The rest belongs to the run's goroutine. Worker is nil until the first status.
	*schedule.Worker
	report            *WorkerReport
	chunk             schedule.Range
	startedAt         time.Duration
	dropped, expelled bool
}

// event is a core's status, or its departure.
type event struct {
	*core
	status
	payload spool
	// fault is the coordinator's own failure to keep the payload.
	fault error
	gone  bool
	at    time.Duration
}

// closeTimeout is how long a worker gets to take the news that the job is over.
const closeTimeout = 2 * time.Second

// accept takes streams until accepting ends, and serves each until ctx does.
func (r *run) accept(accepting, ctx context.Context) {
	for {
		conn, err := r.listener.AcceptConn(accepting)
		if err == nil {
			r.streams.Go(func() { r.serveStream(ctx, conn) })
		} else if accepting.Err() != nil || errors.Is(err, net.ErrClosed) {
			return
		}
	}
}

func (r *run) acceptPipes(ctx context.Context) {
	for {
		select {
		case conn := <-r.pipes:
			r.streams.Go(func() { r.serveStream(ctx, conn) })
		case <-ctx.Done():
			return
		}
	}
}

func (r *run) welcome() welcome {
	w := welcome{
		Version: firstVersion, Latest: protocolVersion, Job: r.identity, Thermostat: r.plan.Thermostat,
		Timeout: r.job.Timeout, KeepGoing: r.job.KeepGoing, WantsTimes: r.job.OnAttempt != nil,
	}
	// A worker that knew nothing of these would hang, split an input, or run items again after another's failure.
	if r.job.Timeout > 0 || r.job.Multiline || r.job.KeepGoing || r.job.Copies == 1 {
		w.Version = piecesVersion
	}
	return w
}

// serveStream serves one stream. ctx ends once the run has stopped listening to events.
func (r *run) serveStream(ctx context.Context, conn stream) {
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now().Add(closeTimeout)) })
	defer stop()
	defer func() { _ = conn.Abort("the coordinator has stopped") }()
	c := &core{link: newLink(conn), orders: make(chan order, 5)}
	var err error
	if c.hello, err = receiveGreeting[hello](c.link); err != nil {
		_ = conn.Abort("this is the coordinator of a task farm, and that was no worker's greeting")
		return
	}
	if w := r.welcome(); send(c.link, w) != nil || c.Version > w.Latest || max(c.Version, c.Latest) < w.Version {
		awaitReceipt(conn)
		return
	}
	left := make(chan struct{})
	r.streams.Go(func() {
		defer close(left)
		r.readStatuses(ctx, c)
	})
	for {
		select {
		case o := <-c.orders:
			if send(c.link, o) != nil {
				return
			}
		case <-ctx.Done():
			// The worker leaves once it has heard.
			if r.lastOrder.End && conn.SetDeadline(time.Now().Add(closeTimeout)) == nil && send(c.link, r.lastOrder) == nil {
				<-left
			}
			return
		case <-left:
			return
		}
	}
}

func awaitReceipt(conn stream) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = conn.AwaitReceipt(ctx) // There is nobody left to tell.
}

func (r *run) readStatuses(ctx context.Context, c *core) {
	for gone := false; !gone; {
		e := &event{core: c, payload: spool{used: &r.spooled}}
		var err error
		if e.status, err = receive[status](c.link); err == nil {
			err = c.link.receivePayload(&e.status, &e.payload)
		}
		gone = err != nil
		e.gone, e.fault, e.at = gone, e.payload.err, r.now()
		select {
		case r.events <- e:
		case <-ctx.Done():
			e.payload.close()
		}
	}
}

// tell never waits. A worker that lets orders pile up has answered some without reading them.
func (c *core) tell(o order) {
	select {
	case c.orders <- o:
	default:
		c.expel()
	}
}

func (c *core) expel() {
	c.expelled = true
	_ = c.link.conn.Abort("the worker broke the farm protocol")
}
