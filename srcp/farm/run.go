package farm

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/internal/protocol/printable"
)

const (
	// tickInterval is how often late chunks are looked for, and progress is told.
	tickInterval = 100 * time.Millisecond
	// syncInterval bounds what a crash of the machine makes the workers compute again.
	syncInterval = time.Second
	// leastStay outlasts a waiting worker's pause between tries. After a shorter job, some
	// would never learn that it was over.
	leastStay = 1500 * time.Millisecond
)

// run is a Coordinator at work. One goroutine makes all decisions.
type run struct {
	*Coordinator
	receive func(Result) error
	began   time.Time
	events  chan event
	streams sync.WaitGroup
	// farewell is set before the streams' context ends.
	farewell order

	ledger
	resumed int
	farm    *schedule.Farm
	cores   []*core
	// workers is by process, and arrivals in order.
	workers  map[string]*WorkerReport
	arrivals []*WorkerReport
}

func newRun(c *Coordinator, receive func(Result) error) *run {
	return &run{
		Coordinator: c, receive: receive, began: time.Now(), events: make(chan event),
		ledger: ledger{early: map[int]outcome{}}, workers: map[string]*WorkerReport{},
	}
}

func (r *run) now() time.Duration { return time.Since(r.began) }

func (r *run) run(ctx context.Context) error {
	todo, err := r.resume(ctx)
	if err != nil {
		return err
	}
	r.farm = schedule.New(schedule.Config{Rule: r.plan.Rule, Unit: r.job.Chunk, Attempts: r.job.Attempts, Quorum: r.job.Quorum, Fit: r.job.fit}, todo)

	// Workers are let in for a moment after the streams have been told to end.
	door, closeDoor := context.WithCancel(context.Background())
	open, closeStreams := context.WithCancel(context.Background())
	defer r.streams.Wait()
	defer closeDoor()
	defer closeStreams()
	r.streams.Go(func() { r.accept(door, open) })
	err = r.direct(ctx)
	for len(r.cores) > 0 {
		r.leave(r.cores[0], r.now())
	}
	if err != nil {
		return err
	}
	r.farewell.End = true
	if f := r.farm.Failure(); f != nil {
		err = &ItemError{Item: f.Item, Attempts: r.job.Attempts, Worker: r.workers[f.Machine].Name, Reason: f.Reason}
		r.farewell.Failure = fmt.Sprintf("item %d kept failing", f.Item)
	}
	closeStreams()
	select {
	case <-time.After(leastStay - r.now()):
	case <-ctx.Done():
	}
	return err
}

// resume delivers what the journal holds, and returns the rest.
func (r *run) resume(ctx context.Context) ([]schedule.Range, error) {
	if r.journal == nil {
		return r.gaps(r.job.Items)
	}
	var stopped error
	err := r.journal.replay(func(o outcome) error {
		if _, twice := r.early[o.From]; twice || o.From < r.next || o.To > r.job.Items {
			return r.journal.wrap(errOverlap)
		}
		if r.add(o); ctx.Err() != nil {
			stopped = context.Cause(ctx)
		} else {
			stopped = r.deliver(r.receive)
		}
		return stopped
	})
	if r.resumed = r.done; stopped != nil {
		return nil, stopped
	} else if err != nil {
		return nil, fmt.Errorf("farm: %w", err)
	}
	todo, err := r.gaps(r.job.Items)
	if err != nil {
		return nil, fmt.Errorf("farm: %w", r.journal.wrap(err))
	}
	return todo, nil
}

func (r *run) direct(ctx context.Context) (err error) {
	tick, sync := time.NewTicker(tickInterval), time.NewTicker(syncInterval)
	defer tick.Stop()
	defer sync.Stop()
	defer r.tellProgress()
	for !r.farm.Done() {
		ticked := false
		select {
		case e := <-r.events:
			err = r.handle(&e)
		case <-tick.C:
			ticked = true
			r.tellProgress()
		case <-sync.C:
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
	}
	return nil
}

func (r *run) tellProgress() {
	if r.job.Progress != nil {
		r.job.Progress(Progress{Done: r.done, Cores: len(r.cores)})
	}
}

func (r *run) handle(e *event) error {
	c := e.core
	if e.gone {
		r.leave(c, e.at)
		return nil
	} else if c.Worker == nil {
		r.join(c)
	}
	if c.Condition = e.Condition; c.HasSensor {
		c.report.Hottest = higher(c.report.Hottest, e.Celsius)
	}
	if !e.Finished {
		return nil
	}
	o, intact := parseRecord(e.Record)
	if !c.Busy() || e.Failure == "" && (!intact || o.Range != c.chunk) {
		c.expel()
		return nil
	}
	c.report.Busy += e.at - c.startedAt
	switch {
	case e.Failure != "" && r.farm.Fail(e.at, c.Worker, brief(e.Failure)):
		c.report.Failed++
	case e.Failure == "" && r.farm.Complete(e.at, c.Worker):
		c.report.Items += o.Len()
		c.report.Chunks++
		if r.add(o); r.journal != nil {
			return r.journal.append(e.Record)
		}
	default:
		c.report.Lost++
	}
	return nil
}

func (r *run) join(c *core) {
	if c.report = r.workers[c.Process]; c.report == nil {
		c.report = &WorkerReport{Name: brief(c.Name), Hottest: math.NaN()}
		r.workers[c.Process], r.arrivals = c.report, append(r.arrivals, c.report)
	}
	speed := c.hello.Speed
	if !validSpeed(speed) {
		speed = 1
	}
	c.Worker, r.cores = r.farm.Join(c.Process, speed), append(r.cores, c)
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
			c.tell(order{Chunk: r.job.chunk(chunk)})
		}
	}
}

func (r *run) report() Report {
	report := Report{Resumed: r.resumed}
	for _, w := range r.arrivals {
		report.Workers = append(report.Workers, *w)
	}
	return report
}

func brief(text string) string { return printable.Line(text[:min(len(text), maxText)]) }
