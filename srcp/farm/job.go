package farm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/srcp"
)

// Job describes a loop. Only Items or Source is needed.
type Job struct {
	// Items is how many there are. They are numbered from 0.
	Items int
	// Input, if set, gives the bytes that go to the worker with an item. It is called more
	// than once for each, and must give the same.
	Input func(item int) []byte
	// Source, in place of Items and Input, gives each item's input in turn, and then io.EOF. It may wait
	// for the next one while the job runs, until ctx ends, and must not reuse what it returns. After
	// any other error, Run finishes the items so far and returns that error.
	Source func(ctx context.Context) ([]byte, error)
	// Multiline tells workers that inputs may hold line breaks. See Chunk.
	Multiline bool
	// Name tells this job's journal from that of another with the same items.
	Name string

	// Schedule is "chss", the default, or "tatsa" for devices that grow hot. There are also
	// "static", "fcfs", "gss", "fac2", "tss", "awf" and "alpha", to compare with.
	Schedule string
	// Chunk is the fewest items to hand out at a time, by default 1. Under chss and tatsa
	// chunks are multiples of it, and under fcfs they equal it.
	Chunk int
	// Quorum is how many workers' cores must have come before any gets a chunk. The schedules
	// that plan ahead need it.
	Quorum int
	// Attempts is how often an item may fail before the job does, by default 3.
	Attempts int
	// KeepGoing finishes the other items after one has used up its attempts.
	KeepGoing bool
	// Timeout, if set, is how long a worker's function may run for one item or chunk, not counting
	// pauses. Its context then ends, and it has failed.
	Timeout time.Duration
	// Copies is how many workers may compute a late item at once, by default 2. With 1, an item runs
	// again only after a failure or the loss of its worker.
	Copies int

	// Journal names a file in which results are kept. If it has some from an earlier run of
	// this job, they are delivered again instead of being computed. The input of items that have
	// no result may differ from that run's, and more may follow.
	Journal string
	// Progress, if set, is called by Run several times a second.
	Progress func(Progress)
	// OnAttempt, if set, is called by Run for each item that has succeeded, or failed by itself.
	OnAttempt func(Attempt)
	// OnLate, if set, is called by Run for items that take far longer than the others.
	OnLate func(Late)
	// Network holds the key, the path and the like.
	Network srcp.Config
}

// Result is that of the items from From up to, but not including, To. It is of one item if
// the worker called Work, and may be of several if it called WorkChunks.
type Result struct {
	From, To int
	Data     []byte
	// Failure is set, under Job.KeepGoing, for an item that has used up its attempts. Data is then
	// what its last attempt gave, if anything.
	Failure *ItemError
}

// Attempt is one try at an item. For an item that was computed with its chunk, the times are the chunk's.
type Attempt struct {
	Item   Item
	Worker string
	Start  time.Time
	Took   time.Duration
	// Failure is empty after a success. ExitCode is from an error that has one, such as *exec.ExitError.
	Failure  string
	ExitCode int
	// Final is set for the failure that used up the item's attempts.
	Final bool
}

// Late says that a worker has been busy for long with the items from From up to, but not including, To.
type Late struct {
	From, To int
	// Input is that of the first.
	Input  []byte
	Worker string
	Waited time.Duration
}

// Progress is the state of a job.
type Progress struct {
	// Done counts the items that have a result, and Cores the workers' that are connected.
	Done, Cores int
	// Items counts those that are known so far, and Failed those that have used up their attempts.
	Items, Failed int
}

// Report says who did what.
type Report struct {
	// Resumed counts the items whose results came from the journal.
	Resumed int
	// Items and Failed are as in the last Progress.
	Items, Failed int
	// Workers is in order of arrival.
	Workers []WorkerReport
}

// WorkerReport is one worker's part in a job.
type WorkerReport struct {
	Name string
	// Items and Chunks count the results that counted.
	Items, Chunks int
	// Failed counts the chunks that failed, and Lost those that it left, or that another finished first.
	Failed, Lost int
	// Busy is the time that its cores had chunks, in sum.
	Busy time.Duration
	// Hottest is in °C. It is NaN for a worker with no sensor.
	Hottest float64
}

// ItemError means that an item has failed Job.Attempts times.
type ItemError struct {
	Item, Attempts int
	// Worker and Reason are those of the last attempt.
	Worker, Reason string
}

// Error names the item, and the last reason for its failure.
func (e *ItemError) Error() string {
	return fmt.Sprintf("farm: item %d failed (attempt %d, on %s): %s", e.Item, e.Attempts, e.Worker, e.Reason)
}

// ErrItemsFailed means that a job with KeepGoing has ended, and some of its Results had a Failure.
var ErrItemsFailed = errors.New("some items have failed")

const defaultAttempts = 3

func (j *Job) plan() (schedule.Schedule, error) {
	switch {
	case j.Items < 0 || j.Items > schedule.MaxItems:
		return schedule.Schedule{}, fmt.Errorf("the job has %d items: it may have from 0 to %d", j.Items, schedule.MaxItems)
	case j.Chunk < 0 || j.Quorum < 0 || j.Attempts < 0 || j.Copies < 0 || j.Timeout < 0:
		return schedule.Schedule{}, errors.New("Job.Chunk, Quorum, Attempts, Copies and Timeout must not be negative")
	case j.Source != nil && (j.Items != 0 || j.Input != nil):
		return schedule.Schedule{}, errors.New("a Job has either a Source, or Items and Input")
	case j.Chunk > maxChunk:
		return schedule.Schedule{}, fmt.Errorf("a chunk of %d items is asked for: the most is %d", j.Chunk, maxChunk)
	}
	j.Chunk, j.Attempts = cmp.Or(j.Chunk, 1), cmp.Or(j.Attempts, defaultAttempts)
	return schedule.Named(cmp.Or(j.Schedule, schedule.All[0].Name))
}

func (j *Job) hasInput() bool { return j.Input != nil || j.Source != nil }
