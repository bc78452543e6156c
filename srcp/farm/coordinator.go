package farm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/srcp"
)

// Coordinator hands out a job's items, and collects their results.
type Coordinator struct {
	job      Job
	identity identity
	plan     schedule.Schedule
	// listener is nil if only Work's workers take part. Their streams come on pipes, until released is closed.
	listener *srcp.Listener
	pipes    chan stream
	released chan struct{}
	// journal is nil if the job has none.
	journal *journal
	// used lets only one of Run and Close have the rest.
	used sync.Once
}

// Listen checks the job and its journal, and opens a UDP address such as ":7200" to workers.
// Run or Close must follow.
func Listen(address string, job Job) (*Coordinator, error) {
	return newCoordinator(job, func() (*srcp.Listener, error) { return srcp.ListenStream(address, network(job.Network)) })
}

// New is Listen for a job whose only workers are those of Coordinator.Work. It opens no socket.
func New(job Job) (*Coordinator, error) { return newCoordinator(job, nil) }

func newCoordinator(job Job, listen func() (*srcp.Listener, error)) (*Coordinator, error) {
	c := &Coordinator{job: job, pipes: make(chan stream), released: make(chan struct{})}
	var err error
	if c.plan, err = c.job.plan(); err == nil {
		c.identity, err = c.job.identify()
	}
	if err == nil && listen != nil {
		c.listener, err = listen()
	}
	if err == nil && job.Journal != "" {
		err = c.claimJournal()
	}
	if err != nil {
		_ = c.release()
		return nil, fmt.Errorf("farm: %w", err)
	}
	return c, nil
}

func (c *Coordinator) claimJournal() (err error) {
	if c.journal, err = openJournal(c.job.Journal); err != nil {
		return err
	}
	if c.journal.hasDigests() {
		if err = c.journal.claim(c.job.label()); c.job.Source != nil {
			c.identity = sha256.Sum256([]byte(c.journal.id))
		}
		return c.journal.wrap(err)
	}
	if c.job.Source != nil {
		if err := c.job.readWhole(); err != nil {
			return err
		}
		if c.identity, err = c.job.identify(); err != nil {
			return err
		}
	}
	return c.journal.wrap(c.journal.claim(c.identity))
}

// Addr returns the address at which the coordinator listens, if it does.
func (c *Coordinator) Addr() netip.AddrPort {
	if c.listener == nil {
		return netip.AddrPort{}
	}
	return c.listener.AddrPort()
}

// Run calls receive with each result, once and in order of item, until the job is done, and then
// releases the coordinator. receive may keep the data. No work is handed out while it runs.
//
// If an item keeps failing, Run delivers all before it and returns an *ItemError; under
// Job.KeepGoing it delivers everything and returns ErrItemsFailed. If ctx ends or
// receive fails, Run returns that error, and the workers wait for the job to be resumed.
// The Report is valid in every case.
func (c *Coordinator) Run(ctx context.Context, receive func(Result) error) (report Report, err error) {
	if receive == nil {
		return report, errors.New("farm: Run needs a function to receive the results")
	}
	err = fmt.Errorf("farm: the coordinator has run or been closed: %w", net.ErrClosed)
	if c.claim() {
		r := newRun(c, receive)
		err = r.run(ctx)
		if report = r.report(); err == nil {
			return report, c.release()
		}
		_ = c.release()
	}
	return report, err
}

// Close releases a coordinator whose Run has not been called. Otherwise it does nothing.
func (c *Coordinator) Close() error {
	if c.claim() {
		return c.release()
	}
	return nil
}

func (c *Coordinator) claim() (first bool) {
	c.used.Do(func() { first = true })
	return first
}

func (c *Coordinator) release() error {
	if close(c.released); c.listener != nil {
		_ = c.listener.Close() // It holds no results.
	}
	if c.journal != nil {
		if err := c.journal.close(); err != nil {
			return fmt.Errorf("farm: %w", err)
		}
	}
	return nil
}
