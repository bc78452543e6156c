package farm

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/internal/protocol/printable"
)

const (
	// tickInterval is how often late chunks are looked for, and progress is told.
	tickInterval = 100 * time.Millisecond
	// syncInterval bounds what a crash of the machine makes the workers compute again.
	syncInterval = time.Second
	// minRunTime outlasts a waiting worker's pause between tries. After a shorter job, some
	// would never learn that it was over.
	minRunTime = 1500 * time.Millisecond
	// timeoutMargin is how many times slower than expected a chunk may be, and still end within the timeout.
	timeoutMargin = 4
)

// run is a Coordinator at work. One goroutine makes all decisions.
type run struct {
	*Coordinator
	receive func(Result) error
	began   time.Time
	events  chan *event
	// spooled counts the bytes of events' payloads that are in memory. It is a budget, and orders nothing.
	spooled atomic.Int64
	streams sync.WaitGroup
	// lastOrder is set before the streams' context ends.
	lastOrder order

	reorderBuffer
	intake
	done, failed, resumed int
	// itemBytes is an estimate of the size of an item's result.
	itemBytes int
	farm      *schedule.Farm
	cores     []*core
	// workers is by process, and joined in order.
	workers map[string]*WorkerReport
	joined  []*WorkerReport
}

func newRun(c *Coordinator, receive func(Result) error) *run {
	return &run{
		Coordinator: c, receive: receive, began: time.Now(), events: make(chan *event),
		reorderBuffer: reorderBuffer{early: map[int]entry{}}, workers: map[string]*WorkerReport{},
		intake: intake{known: c.job.Items, ended: c.job.Source == nil, arrivals: newQueue[arrival]()},
	}
}

func (r *run) now() time.Duration { return time.Since(r.began) }

func (r *run) run(ctx context.Context) error {
	defer func() { r.spill.discard() }()
	r.farm = schedule.New(schedule.Config{
		Rule: r.plan.Rule, Unit: r.job.Chunk, Attempts: r.job.Attempts, Quorum: r.job.Quorum, Fit: r.fit,
		Copies: r.job.Copies, KeepGoing: r.job.KeepGoing, Longest: r.job.Timeout / timeoutMargin,
	}, nil)
	if err := r.resume(ctx); err != nil {
		return err
	}

	// Workers are let in for a moment after the streams have been told to end.
	accepting, stopAccepting := context.WithCancel(context.Background())
	open, closeStreams := context.WithCancel(context.Background())
	defer r.streams.Wait()
	defer stopAccepting()
	defer closeStreams()
	r.streams.Go(func() { r.acceptPipes(open) })
	if r.listener != nil {
		r.streams.Go(func() { r.accept(accepting, open) })
	}
	if !r.ended {
		// Nothing waits for it, since a read of standard input cannot be interrupted.
		go r.job.feed(open, r.arrivals)
	}
	err := r.loop(ctx)
	for len(r.cores) > 0 {
		r.leave(r.cores[0], r.now())
	}
	if err != nil {
		return err
	}
	r.lastOrder.End = true
	switch f := r.farm.Failure(); {
	case f != nil:
		err = &ItemError{Item: f.Item, Attempts: r.job.Attempts, Worker: r.workers[f.Machine].Name, Reason: f.Reason}
		r.lastOrder.Failure = fmt.Sprintf("item %d kept failing", f.Item)
	case r.sourceErr != nil:
		err, r.lastOrder.Failure = fmt.Errorf("farm: %w", r.sourceErr), "its input could not be read"
	case r.failed > 0:
		r.lastOrder.Failure = fmt.Sprintf("%d of %d", r.failed, r.known)
		err = fmt.Errorf("farm: %w: %s", ErrItemsFailed, r.lastOrder.Failure)
		r.lastOrder.Failure += " items failed"
	}
	if closeStreams(); r.listener != nil {
		select {
		case <-time.After(minRunTime - r.now()):
		case <-ctx.Done():
		}
	}
	return err
}

// resume takes in the items that are known from the start, and delivers what the journal holds of them.
func (r *run) resume(ctx context.Context) (err error) {
	if r.journal != nil {
		r.stored, err = r.journal.index(ctx)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err == nil {
		err = r.admit()
	}
	if err != nil {
		return fmt.Errorf("farm: %w", err)
	}
	return r.deliver(func(result Result) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return r.receive(result)
	})
}

func (r *run) loop(ctx context.Context) (err error) {
	tick, flush := time.NewTicker(tickInterval), time.NewTicker(syncInterval)
	defer tick.Stop()
	defer flush.Stop()
	defer r.tellProgress()
	for !r.farm.Done() || !r.ended && r.farm.Failure() == nil {
		ticked := false
		select {
		case e := <-r.events:
			err = r.handle(e)
		case <-r.arrived():
			err = r.takeArrivals()
		case <-tick.C:
			ticked = true
			r.tellLate(r.now())
			r.tellProgress()
		case <-flush.C:
			if r.journal != nil {
				err = r.journal.sync()
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if err != nil {
			return fmt.Errorf("farm: %w", err)
		}
		r.giveOrders(ticked)
		if err := r.deliver(r.receive); err != nil {
			return err
		}
		if r.farm.HoldBack(r.horizon()); r.farm.Pending() {
			// Delivering may have made room.
			r.giveOrders(false)
		}
	}
	return nil
}

func (r *run) tellProgress() {
	if r.job.Progress != nil {
		r.job.Progress(Progress{Done: r.done, Cores: len(r.cores), Items: r.known, Failed: r.failed})
	}
}

func (r *run) join(c *core) {
	if c.report = r.workers[c.Process]; c.report == nil {
		c.report = &WorkerReport{Name: brief(c.Name), Hottest: math.NaN()}
		r.workers[c.Process], r.joined = c.report, append(r.joined, c.report)
	}
	speed := c.hello.Speed
	if !validSpeed(speed) {
		speed = 1
	}
	c.Worker, r.cores = r.farm.Join(c.Process, speed), append(r.cores, c)
	c.Itemwise = c.EachItem
}

func (r *run) leave(c *core, at time.Duration) {
	if c.Worker == nil {
		return
	}
	if c.Busy() {
		c.report.Lost++
		c.report.Busy += at - c.startedAt
	}
	r.farm.Leave(c.Worker)
	r.cores = slices.DeleteFunc(r.cores, func(other *core) bool { return other == c })
}

// giveOrders looks for late chunks only on a tick: that has each idle core look at every other.
func (r *run) giveOrders(ticked bool) {
	now := r.now()
	for _, c := range r.cores {
		if c.Unwanted() && !c.dropped {
			c.dropped = true
			c.tell(order{Drop: true})
		} else if !ticked && !r.farm.Pending() {
			continue
		} else if chunk, ok := r.farm.Assign(now, c.Worker); ok {
			c.chunk, c.startedAt, c.dropped = chunk, now, false
			c.tell(order{Chunk: r.chunk(chunk)})
		}
	}
	anyIdle := ticked && slices.ContainsFunc(r.cores, func(c *core) bool { return !c.Busy() && !c.Paused })
	for i := 0; i < len(r.cores) && (anyIdle || r.farm.Failure() != nil); i++ {
		if c := r.cores[i]; r.farm.ShouldTrim(now, c.Worker, anyIdle) {
			c.tell(order{Trim: true})
		}
	}
}

func (r *run) report() Report {
	report := Report{Resumed: r.resumed, Items: r.known, Failed: r.failed}
	for _, w := range r.joined {
		report.Workers = append(report.Workers, *w)
	}
	return report
}

func brief(text string) string { return printable.Line(text[:min(len(text), maxText)]) }
