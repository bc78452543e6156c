package mpi_test

import (
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/srcp/mpi"
)

// atOnce runs subtests that mostly wait, without taking a turn of t.Parallel for each.
func atOnce(t *testing.T, tests map[string]func(*testing.T)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, test) })
	}
	all.Wait()
}

func TestCollectivesThatWaitForEachOtherEndTheJob(t *testing.T) {
	t.Parallel()
	// Ranks 0 and 1 wait for each other, and the rest for something else.
	disagree := func(first, second func(*mpi.Comm) error, texts ...string) func(*testing.T) {
		return func(t *testing.T) {
			unfinished(t, 5, func(world *mpi.Comm) error {
				c, err := world.Split(min(world.Rank()/2, 1), 0)
				if err != nil {
					return err
				}
				switch world.Rank() {
				case 0:
					err = first(c)
				case 1:
					err = second(c)
				case 2:
					err = world.Finalize()
				default:
					err = onlyError(world.Probe(mpi.AnySource, 0))
				}
				return errors.Join(fails(err, mpi.ErrMismatch, texts...), blames(err, mpi.ErrAborted, 0))
			})
		}
	}
	bcast := func(root, size int) func(*mpi.Comm) error {
		return func(c *mpi.Comm) error { return mpi.Bcast(c, make([]byte, size), root) }
	}
	atOnce(t, map[string]func(*testing.T){
		"both receive": disagree(bcast(1, small), bcast(0, small), "rank 0 waits for rank 1 in Bcast with root 1", "rank 1 waits for rank 0 in Bcast with root 0"),
		"both send":    disagree(bcast(0, large), bcast(1, large), "rank 0 waits for rank 1 in Bcast with root 0"),
		"non-blocking": disagree(func(c *mpi.Comm) error { return mpi.WaitAll(mpi.Ibcast(c, []int{0}, 1)) }, bcast(0, 1), "Bcast with root 1"),
		"varying counts": disagree(func(c *mpi.Comm) error { return mpi.Gatherv(c, []int{0}, []int{0, 0}, []int{1, 1}, 0) }, bcast(0, 1),
			"rank 0 waits for rank 1 in Gatherv with root 0"),
	})
}

// lines passes on what is logged.
type lines chan string

func (l lines) Write(b []byte) (int, error) {
	l <- string(b)
	return len(b), nil
}

func TestADeadlockThatAGoroutineCouldEndIsOnlyReported(t *testing.T) {
	t.Parallel()
	configs, log := testjob.Configs(t, 6), make(lines, 16)
	configs[0].Network.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	var report string
	unfinishedWith(t, configs, func(world *mpi.Comm) error {
		c, err := world.Split([]int{0, 1, 0, 1, 1, 1}[world.Rank()], 0)
		switch world.Rank() {
		case 0:
			err = errors.Join(err, c.Barrier())
		case 1:
			go func() {
				select {
				case report = <-log:
				case <-time.After(time.Minute):
				}
				mpi.Isend(world, noise(0, small), 2, 7)
			}()
			err = errors.Join(err, expect(world, nil, mpi.AnySource, mpi.AnyTag))
		case 2:
			err = errors.Join(err, expect(world, noise(0, small), 1, 7), c.Barrier(), expect(world, noise(0, large), 3, 8),
				mpi.Send(world, []byte{}, 1, 0), mpi.Send(world, []byte{}, 4, 9))
		case 3:
			err = errors.Join(err, mpi.Send(world, noise(0, large), 2, 8))
		case 4:
			err = errors.Join(err, onlyError(world.Probe(2, 9)), expect(world, nil, 2, 9))
		}
		return errors.Join(err, world.Finalize())
	})
	must(t, fails(errors.New(report), nil, "rank 0 waits for rank 2 in Barrier", "rank 1 waits for a message from any rank with any tag",
		"rank 2 waits for a message from rank 1 with tag 7", "rank 3 waits for rank 2 to receive a message with tag 8",
		"rank 4 waits for a message from rank 2 with tag 9", "rank 5 waits in Finalize"))
}

func TestNothingWaitsForEverBehindUnmatchedSends(t *testing.T) {
	t.Parallel()
	const messages = 20_000
	pair(t, func(c *mpi.Comm) error {
		var requests []*mpi.Request
		for i := range messages {
			requests = append(requests, mpi.Isend(c, []int{i}, 1, 1))
		}
		return errors.Join(c.Barrier(), collectives(c, 3, []int{0}), c.Barrier(), mpi.Send(c, noise(0, small), 1, 2), mpi.WaitAll(requests...))
	}, func(c *mpi.Comm) error {
		// No receive is open, so the sends stay held: the barrier must pass them.
		var done bool
		var err error
		for barrier := c.Ibarrier(); !done; time.Sleep(time.Millisecond) {
			_, done, err = barrier.Test()
		}
		err = errors.Join(err, collectives(c, 3, []int{0}), c.Barrier(), expect(c, noise(0, small), 0, 2))
		got, requests := make([]int, messages), make([]*mpi.Request, messages)
		for i := range requests {
			requests[i] = mpi.Irecv(c, got[i:i+1], 0, 1)
		}
		err = errors.Join(err, mpi.WaitAll(requests...))
		for i := 0; i < messages && err == nil; i++ {
			err = equal("the message", got[i], i)
		}
		return err
	})
}
