package mpi_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/srcp/mpi"
)

func TestAMessageBehindUnmatchedSendsArrivesHoweverItIsAwaited(t *testing.T) {
	t.Parallel()
	const messages, early, late = 19_000, 1, 2
	compute := func(ctx context.Context, _ *mpi.Comm) error {
		<-ctx.Done()
		return nil
	}
	// Each round's messages are offered and taken, since the early ones have used up the room.
	agree := func(ctx context.Context, c *mpi.Comm, r *mpi.Request) (err error) {
		for over := []int{0}; over[0] == 0 && err == nil; time.Sleep(10 * time.Millisecond) {
			if r != nil {
				if _, done, _ := r.Test(); done || ctx.Err() != nil {
					over[0] = 1
				}
			}
			err = mpi.Bcast(c, make([]byte, small), 0)
			err = errors.Join(err, mpi.Bcast(c, over, 1))
		}
		return err
	}
	behind := func(meanwhile, await func(ctx context.Context, c *mpi.Comm) error) func(*testing.T) {
		return func(t *testing.T) {
			ctx, arrived := context.WithTimeout(t.Context(), time.Minute)
			defer arrived()
			testjob.Run(t, 2, func(c *mpi.Comm) (err error) {
				var requests []*mpi.Request
				if c.Rank() == 0 {
					for range messages {
						requests = append(requests, mpi.Isend(c, []byte{}, 1, early))
					}
					requests = append(requests, mpi.Isend(c, []byte{}, 1, late))
					return errors.Join(meanwhile(ctx, c), mpi.WaitAll(requests...))
				}
				err = errors.Join(await(ctx, c), ctx.Err())
				arrived()
				for range messages {
					requests = append(requests, mpi.Irecv(c, []byte{}, 0, early))
				}
				return errors.Join(err, mpi.WaitAll(requests...))
			})
		}
	}
	atOnce(t, map[string]func(*testing.T){
		"Test": behind(compute, func(ctx context.Context, c *mpi.Comm) (err error) {
			for r, done := mpi.Irecv(c, []byte{}, mpi.AnySource, late), false; !done && ctx.Err() == nil; time.Sleep(time.Millisecond) {
				_, done, err = r.Test()
			}
			return err
		}),
		"Iprobe": behind(compute, func(ctx context.Context, c *mpi.Comm) (err error) {
			for found := false; !found && err == nil && ctx.Err() == nil; time.Sleep(time.Millisecond) {
				_, found, err = c.Iprobe(0, late)
			}
			return errors.Join(err, expect(c, nil, 0, late))
		}),
		"Test between collectives": behind(func(ctx context.Context, c *mpi.Comm) error { return agree(ctx, c, nil) },
			func(ctx context.Context, c *mpi.Comm) error { return agree(ctx, c, mpi.Irecv(c, []byte{}, 0, late)) }),
		"Probe": behind(compute, func(ctx context.Context, c *mpi.Comm) error {
			return errors.Join(onlyError(c.ProbeContext(ctx, 0, late)), expect(c, nil, 0, late))
		}),
	})
}
