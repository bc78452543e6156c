package farm

import (
	"context"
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
	listener *srcp.Listener
	// journal is nil if the job has none.
	journal *journal
	// used lets only one of Run and Close have the rest.
	used sync.Once
}

// Listen checks the job and its journal, and opens a UDP address such as ":7200" to workers.
// Run or Close must follow.
func Listen(address string, job Job) (*Coordinator, error) {
	c := &Coordinator{job: job}
	var err error
	if c.plan, err = c.job.plan(); err != nil {
		return nil, fmt.Errorf("farm: %w", err)
	}
	if c.identity, err = job.identify(); err != nil {
		return nil, fmt.Errorf("farm: %w", err)
	}
	if c.listener, err = srcp.ListenStream(address, network(job.Network)); err != nil {
		return nil, fmt.Errorf("farm: %w", err)
	}
	if job.Journal != "" {
		if c.journal, err = openJournal(job.Journal, c.identity); err != nil {
			_ = c.listener.Close()
			return nil, fmt.Errorf("farm: %w", err)
		}
	}
	return c, nil
}

// Addr returns the address at which the coordinator listens.
func (c *Coordinator) Addr() netip.AddrPort { return c.listener.AddrPort() }

// Run calls receive with each result, once and in order of item, until the job is done, and then
// releases the coordinator. receive may keep the data. No work is handed out while it runs.
//
// If an item keeps failing, Run delivers all before it and returns an *ItemError. If ctx ends or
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
	_ = c.listener.Close() // It holds no results.
	if c.journal != nil {
		if err := c.journal.close(); err != nil {
			return fmt.Errorf("farm: %w", err)
		}
	}
	return nil
}
