package farm

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/srcp"
)

// Job describes a loop. Only Items is needed.
type Job struct {
	// Items is how many there are. They are numbered from 0.
	Items int
	// Input, if set, gives the bytes that go to the worker with an item. It is called more
	// than once for each, and must give the same.
	Input func(item int) []byte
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

	// Journal names a file in which results are kept. If it has some from an earlier run of
	// this job, they are delivered again instead of being computed.
	Journal string
	// Progress, if set, is called by Run several times a second.
	Progress func(Progress)
	// Network holds the key, the path and the like.
	Network srcp.Config
}

// Result is that of the items from From up to, but not including, To. It is of one item if
// the worker called Work, and may be of several if it called WorkChunks.
type Result struct {
	From, To int
	Data     []byte
}

// Progress is the state of a job.
type Progress struct {
	// Done counts the items that have a result, and Cores the workers' that are connected.
	Done, Cores int
}

// Report says who did what.
type Report struct {
	// Resumed counts the items whose results came from the journal.
	Resumed int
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

const defaultAttempts = 3

func (j *Job) plan() (schedule.Schedule, error) {
	switch {
	case j.Items < 0 || j.Items > schedule.MaxItems:
		return schedule.Schedule{}, fmt.Errorf("the job has %d items: it may have from 0 to %d", j.Items, schedule.MaxItems)
	case j.Chunk < 0 || j.Quorum < 0 || j.Attempts < 0:
		return schedule.Schedule{}, errors.New("Job.Chunk, Quorum and Attempts must not be negative")
	case j.Chunk > maxChunk:
		return schedule.Schedule{}, fmt.Errorf("a chunk of %d items is asked for: the most is %d", j.Chunk, maxChunk)
	}
	j.Chunk, j.Attempts = cmp.Or(j.Chunk, 1), cmp.Or(j.Attempts, defaultAttempts)
	return schedule.Named(cmp.Or(j.Schedule, schedule.All[0].Name))
}

// identity is a digest of what decides a job's results, as far as the coordinator knows it.
type identity [sha256.Size]byte

func (j *Job) identify() (id identity, err error) {
	digest := sha256.New()
	length := make([]byte, 8)
	add := func(n int, data []byte) {
		binary.LittleEndian.PutUint64(length, uint64(n))
		digest.Write(length)
		digest.Write(data)
	}
	add(j.Items, nil)
	add(len(j.Name), []byte(j.Name))
	for item := 0; item < j.Items && j.Input != nil; item++ {
		input := j.Input(item)
		if len(input) > MaxInput {
			return id, fmt.Errorf("item %d has %d bytes of input: the most is %d", item, len(input), MaxInput)
		}
		add(len(input), input)
	}
	return identity(digest.Sum(nil)), nil
}

// fit returns how many items of a range one order can hold.
func (j *Job) fit(r schedule.Range) int {
	count := min(r.Len(), maxChunk/j.Chunk*j.Chunk)
	for i, size := 0, 0; i < count && j.Input != nil; i++ {
		if size += len(j.Input(r.From + i)); size > MaxInput {
			return max(i, 1)
		}
	}
	return count
}

func (j *Job) chunk(r schedule.Range) *Chunk {
	c := &Chunk{From: r.From, To: r.To}
	for item := r.From; item < r.To && j.Input != nil; item++ {
		c.Inputs = append(c.Inputs, j.Input(item))
	}
	return c
}
