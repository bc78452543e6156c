package farm

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/srcp"
)

// Worker holds the settings of a worker. The zero value works.
type Worker struct {
	// Name is for the coordinator's report. It defaults to the host's name and the process's id.
	Name string
	// Jobs is how many chunks to run at once, by default 1.
	Jobs int
	// Speed is that of one job beside other workers', by default 1. Only the alpha schedule uses it.
	Speed float64
	// Patience is how long to keep trying for a coordinator that is not there, at the start or
	// after losing it. The default is five minutes, and a negative time means for ever.
	Patience time.Duration

	// The worker pauses while its battery or its processor is hotter than these, in °C, by
	// default 40 and 90. It goes on once that has cooled by two degrees.
	MaxBatteryCelsius, MaxCPUCelsius float64
	// MinCharge is the percentage below which a worker that runs on its battery pauses, by
	// default 20. A negative one means never.
	MinCharge int
	// Sysfs is where the sensors are read, by default /sys. One that is missing limits nothing.
	Sysfs fs.FS
	// OnPause, if set, is told the reason for each pause, and "" at its end. Work pauses between
	// items. WorkChunks only takes no new chunk, so OnPause should suspend those that run.
	OnPause func(reason string)
	// OnConnect, if set, is told why the coordinator cannot be reached, and nil once it can.
	OnConnect func(trouble error)

	// Network holds the key, the path and the like.
	Network srcp.Config
}

// Item is one turn of the loop.
type Item struct {
	Index int
	// Input is from Job.Input.
	Input []byte
}

// Chunk is the items from From up to, but not including, To.
type Chunk struct {
	From, To int
	// Inputs has one for each item, or none if the job has no input.
	Inputs [][]byte
}

var (
	// ErrUnfit is for a worker's function to wrap, when the fault lies with the worker and
	// not the items. The worker leaves, and they go to another.
	ErrUnfit = errors.New("this worker cannot do the job")
	// ErrJobFailed means that the coordinator has ended the job, because an item kept failing.
	ErrJobFailed = errors.New("the job has failed")
)

// Work calls f for items from the coordinator at "host:port", until the job is done or ctx
// ends. It keeps each result until its chunk is over, so f must not reuse one. An error or a panic
// is the item's failure. f's context ends when its result is no longer wanted, and Work waits for it.
func Work(ctx context.Context, address string, config Worker, f func(context.Context, Item) ([]byte, error)) error {
	if f == nil {
		return errNoFunction
	}
	return work(ctx, address, &config, func(ctx context.Context, c Chunk, m *monitor) (parts [][]byte, err error) {
		for item, size := (Item{Index: c.From}), 0; item.Index < c.To && size <= MaxResult; item.Index++ {
			if len(c.Inputs) > 0 {
				item.Input = c.Inputs[item.Index-c.From]
			}
			if err := m.awaitLeave(ctx); err != nil {
				return nil, err
			}
			part, err := f(ctx, item)
			if err != nil {
				return nil, err
			}
			parts, size = append(parts, part), size+len(part)
		}
		return parts, nil
	})
}

// WorkChunks is Work with one call, and one result, for a whole chunk. Chunks vary from run to
// run, so the result of one should be those of its items, joined.
func WorkChunks(ctx context.Context, address string, config Worker, f func(context.Context, Chunk) ([]byte, error)) error {
	if f == nil {
		return errNoFunction
	}
	return work(ctx, address, &config, func(ctx context.Context, c Chunk, _ *monitor) ([][]byte, error) {
		result, err := f(ctx, c)
		return [][]byte{result}, err
	})
}

var errNoFunction = errors.New("farm: a worker needs a function")

// maxJobs is far beyond any machine's cores, and within its descriptors.
const maxJobs = 1024

func validSpeed(speed float64) bool { return speed >= 1e-9 && speed <= 1e9 }

func (c *Worker) fill(address string) error {
	host, _ := os.Hostname()
	c.Name = cmp.Or(c.Name, fmt.Sprintf("%s/%d", host, os.Getpid()))
	c.Jobs, c.Speed, c.Patience = cmp.Or(c.Jobs, 1), cmp.Or(c.Speed, 1), cmp.Or(c.Patience, 5*time.Minute)
	c.MaxBatteryCelsius, c.MaxCPUCelsius, c.MinCharge = cmp.Or(c.MaxBatteryCelsius, 40), cmp.Or(c.MaxCPUCelsius, 90), cmp.Or(c.MinCharge, 20)
	if c.Sysfs == nil {
		c.Sysfs = os.DirFS("/sys")
	}
	switch _, port, err := net.SplitHostPort(address); {
	case err != nil || port == "":
		return fmt.Errorf("the coordinator's address is %q: it must be HOST:PORT", address)
	case c.Jobs < 0 || c.Jobs > maxJobs:
		return fmt.Errorf("%d jobs are asked for: a worker runs from 1 to %d", c.Jobs, maxJobs)
	case !validSpeed(c.Speed):
		return fmt.Errorf("the speed is %v: it must be from 1e-9 to 1e9", c.Speed)
	case !(c.MaxBatteryCelsius > 0 && c.MaxCPUCelsius > 0) || c.MinCharge > 100:
		return errors.New("the limits on temperature must be above 0 °C, and that on charge at most 100%")
	}
	return nil
}

// crew is a worker's cores.
type crew struct {
	*Worker
	address string
	hello   hello
	compute func(context.Context, Chunk, *monitor) ([][]byte, error)
	monitor *monitor
	// job is the first that any core was welcomed to.
	job atomic.Pointer[identity]

	mu sync.Mutex
	// troubled is what OnConnect was last told.
	troubled bool
}

// errDone is how the cores end after a job that succeeded.
var errDone = errors.New("the job is done")

func work(ctx context.Context, address string, config *Worker, compute func(context.Context, Chunk, *monitor) ([][]byte, error)) error {
	if err := config.fill(address); err != nil {
		return fmt.Errorf("farm: %w", err)
	}
	c := &crew{Worker: config, address: address, compute: compute, monitor: newMonitor(config)}
	c.hello = hello{Version: protocolVersion, Name: brief(c.Name), Process: rand.Text(), Speed: c.Speed}
	shared, end := context.WithCancelCause(ctx)
	defer end(nil)
	var all sync.WaitGroup
	all.Go(func() { c.monitor.watch(shared) })
	for range c.Jobs {
		all.Go(func() { end(c.persist(shared)) })
	}
	all.Wait()
	switch err := context.Cause(shared); {
	case errors.Is(err, errDone):
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("farm: %w", err)
	}
}
