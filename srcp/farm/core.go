package farm

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/srcp"
)

// core is the coordinator's end of one of a worker's streams.
type core struct {
	hello
	link *link
	// orders has room for all that can be on their way: a chunk, its Drop, and the last one's.
	orders chan order

	// The rest belongs to the run's goroutine. Worker is nil until the first status.
	*schedule.Worker
	report    *WorkerReport
	chunk     schedule.Range
	startedAt time.Duration
	dropped   bool
}

// event is a core's status, or its departure.
type event struct {
	*core
	status
	gone bool
	at   time.Duration
}

// farewellTime is how long a worker gets to take the news that the job is over.
const farewellTime = 2 * time.Second

func (r *run) accept(door, ctx context.Context) {
	for {
		conn, err := r.listener.AcceptConn(door)
		if err == nil {
			r.streams.Go(func() { r.attend(ctx, conn) })
		} else if door.Err() != nil || errors.Is(err, net.ErrClosed) {
			return
		}
	}
}

// attend serves one stream. ctx ends once the run has stopped listening to events.
func (r *run) attend(ctx context.Context, conn *srcp.Conn) {
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now().Add(farewellTime)) })
	defer stop()
	defer func() { _ = conn.Abort("the coordinator has stopped") }()
	c := &core{link: newLink(conn), orders: make(chan order, 3)}
	var err error
	if c.hello, err = receiveGreeting[hello](c.link); err != nil {
		_ = conn.Abort("this is the coordinator of a task farm, and that was no worker's greeting")
		return
	}
	if send(c.link, welcome{protocolVersion, r.identity, r.plan.Thermostat}) != nil || c.Version != protocolVersion {
		awaitHeard(conn)
		return
	}
	left := make(chan struct{})
	r.streams.Go(func() {
		defer close(left)
		r.listen(ctx, c)
	})
	for {
		select {
		case o := <-c.orders:
			if send(c.link, o) != nil {
				return
			}
		case <-ctx.Done():
			// The worker leaves once it has heard.
			if r.farewell.End && conn.SetDeadline(time.Now().Add(farewellTime)) == nil && send(c.link, r.farewell) == nil {
				<-left
			}
			return
		case <-left:
			return
		}
	}
}

func awaitHeard(conn *srcp.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTime)
	defer cancel()
	_ = conn.AwaitReceipt(ctx) // There is nobody left to tell.
}

func (r *run) listen(ctx context.Context, c *core) {
	for gone := false; !gone; {
		s, err := receive[status](c.link)
		gone = err != nil
		select {
		case r.events <- event{c, s, gone, r.now()}:
		case <-ctx.Done():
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

func (c *core) expel() { _ = c.link.conn.Abort("the worker broke the farm protocol") }
