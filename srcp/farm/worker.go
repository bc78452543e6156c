package farm

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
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
	// Timeout is as in Job. If both are set, the shorter holds.
	Timeout time.Duration
	// EachItem has WorkStreams call its function for one item at a time, as Work does.
	EachItem bool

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
	// Input is from Job.Input or Job.Source.
	Input []byte
}

// Chunk is the items from From up to, but not including, To.
type Chunk struct {
	From, To int
	// Inputs has one for each item, or none if the job has no input.
	Inputs [][]byte
	// Multiline is set if they may hold line breaks, and so cannot be passed on as lines.
	Multiline bool
}

var (
	// ErrUnfit is for a worker's function to wrap, when the fault lies with the worker and
	// not the items. The worker leaves, and they go to another.
	ErrUnfit = errors.New("this worker cannot do the job")
	// ErrJobFailed means that the coordinator has ended the job, because an item kept failing
	// or its input could not be read.
	ErrJobFailed = errors.New("the job has failed")
)

// Work calls f for items from the coordinator at "host:port", until the job is done or ctx
// ends. It keeps each result until it is sent, so f must not reuse one. An error or a panic
// is the failure of that item alone.
// f's context ends when its result is no longer wanted, and Work waits for it.
func Work(ctx context.Context, address string, config Worker, f func(context.Context, Item) ([]byte, error)) error {
	if f == nil {
		return errNoFunction
	}
	c := &corePool{Worker: &config, address: address, eachItem: true, compute: func(ctx context.Context, c Chunk, output *spool) error {
		item := Item{Index: c.From}
		if len(c.Inputs) > 0 {
			item.Input = c.Inputs[0]
		}
		data, err := f(ctx, item)
		output.adopt(data)
		return err
	}}
	return c.work(ctx)
}

// WorkChunks is Work with one call, and one result, for a whole chunk. Chunks vary from run to
// run, so the result of one should be those of its items, joined.
func WorkChunks(ctx context.Context, address string, config Worker, f func(context.Context, Chunk) ([]byte, error)) error {
	if f == nil {
		return errNoFunction
	}
	c := &corePool{Worker: &config, address: address, compute: func(ctx context.Context, c Chunk, output *spool) error {
		data, err := f(ctx, c)
		output.adopt(data)
		return err
	}}
	return c.work(ctx)
}

// WorkStreams is WorkChunks for a function that writes its result. Large ones wait in temporary
// files, so the worker's memory does not grow with them. f must stop writing before it returns.
func WorkStreams(ctx context.Context, address string, config Worker, f func(context.Context, Chunk, io.Writer) error) error {
	c := streamingPool(&config, f)
	c.address = address
	return c.work(ctx)
}

func streamingPool(config *Worker, f func(context.Context, Chunk, io.Writer) error) *corePool {
	c := &corePool{Worker: config, eachItem: config.EachItem}
	if f != nil {
		c.compute = func(ctx context.Context, chunk Chunk, output *spool) error { return f(ctx, chunk, output) }
	}
	if config.EachItem {
		// A coordinator of firstVersion would run items again after the failure of another.
		c.hello.Version = piecesVersion
	}
	return c
}

var errNoFunction = errors.New("farm: a worker needs a function")

// maxJobs is far beyond any machine's cores, and within its descriptors.
const maxJobs = 1024

func validSpeed(speed float64) bool { return speed >= 1e-9 && speed <= 1e9 }

func (c *Worker) fill() error {
	host, _ := os.Hostname()
	c.Name = cmp.Or(c.Name, fmt.Sprintf("%s/%d", host, os.Getpid()))
	c.Jobs, c.Speed, c.Patience = cmp.Or(c.Jobs, 1), cmp.Or(c.Speed, 1), cmp.Or(c.Patience, 5*time.Minute)
	c.MaxBatteryCelsius, c.MaxCPUCelsius, c.MinCharge = cmp.Or(c.MaxBatteryCelsius, 40), cmp.Or(c.MaxCPUCelsius, 90), cmp.Or(c.MinCharge, 20)
	if c.Sysfs == nil {
		c.Sysfs = os.DirFS("/sys")
	}
	switch {
	case c.Timeout < 0:
		return errors.New("the timeout must not be negative")
	case c.Jobs < 0 || c.Jobs > maxJobs:
		return fmt.Errorf("%d jobs are asked for: a worker runs from 1 to %d", c.Jobs, maxJobs)
	case !validSpeed(c.Speed):
		return fmt.Errorf("the speed is %v: it must be from 1e-9 to 1e9", c.Speed)
	case !(c.MaxBatteryCelsius > 0 && c.MaxCPUCelsius > 0) || c.MinCharge > 100:
		return errors.New("the limits on temperature must be above 0 °C, and that on charge at most 100%")
	}
	return nil
}

// corePool is what a worker's cores share. Each of Worker.Jobs is a core, with a stream of its own.
type corePool struct {
	*Worker
	address string
	hello   hello
	// local is the coordinator, if that is in this process.
	local    *Coordinator
	compute  func(context.Context, Chunk, *spool) error
	eachItem bool
	// spooled counts the bytes of results that are in memory. It is a budget, and orders nothing.
	spooled atomic.Int64
	monitor *monitor
	// job is the first that any core was welcomed to.
	job atomic.Pointer[identity]

	mu sync.Mutex
	// unreachable is set if OnConnect was last told of an error.
	unreachable bool
}

// errDone is how the cores end after a job that succeeded.
var errDone = errors.New("the job is done")

func (c *corePool) work(ctx context.Context) error {
	if c.compute == nil {
		return errNoFunction
	}
	if _, port, err := net.SplitHostPort(c.address); c.local == nil && (err != nil || port == "") {
		return fmt.Errorf("farm: the coordinator's address is %q: it must be HOST:PORT", c.address)
	}
	if err := c.fill(); err != nil {
		return fmt.Errorf("farm: %w", err)
	}
	c.monitor = newMonitor(c.Worker)
	c.hello = hello{
		Version: max(c.hello.Version, firstVersion), Latest: protocolVersion,
		Name: brief(c.Name), Process: rand.Text(), Speed: c.Speed, EachItem: c.eachItem,
	}
	shared, end := context.WithCancelCause(ctx)
	defer end(nil)
	var all sync.WaitGroup
	all.Go(func() { c.monitor.watch(shared) })
	for range c.Jobs {
		all.Go(func() { end(c.runCore(shared)) })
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
