package mpi_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/srcp/mpi"
)

func TestNonBlockingCollectivesAgreeWithBlockingOnes(t *testing.T) {
	for _, size := range []int{1, 2, 3, 6} {
		testjob.Run(t, size, func(c *mpi.Comm) (err error) {
			for _, length := range []int{0, 3, 9001} {
				mine, spread := blockOf(c.Rank(), length), blockOf(c.Rank(), length)
				got, want := make([]affine, length), make([]affine, length)
				requests := []*mpi.Request{mpi.Iallreduce(c, mine, got, compose), c.Ibarrier(), mpi.Ibcast(c, spread, size-1)}
				err = errors.Join(err, mpi.Allreduce(c, mine, want, compose), mpi.WaitAll(requests...),
					same("Iallreduce", got, want), same("Ibcast", spread, blockOf(size-1, length)))
			}
			return errors.Join(err, fails(mpi.WaitAll(mpi.Ibcast(c, []int{1}, size)), nil, "root"), fails(mpi.WaitAll((*mpi.Comm)(nil).Ibarrier()), nil, "Init"),
				fails(mpi.WaitAll(mpi.Iallreduce(c, []int{1}, nil, mpi.Sum)), nil, "result"))
		})
	}
}

func TestNonBlockingCollectivesGoOnWithoutACall(t *testing.T) {
	over := make(chan struct{})
	unfinished(t, 5, func(c *mpi.Comm) error {
		sum, last := []int{1}, []int{c.Rank()}
		request := mpi.Iallreduce(c, sum, sum, mpi.Sum)
		if c.Rank() == 0 {
			_, _ = request.Wait()
			close(over)
		}
		<-over
		unawaited := mpi.Ibcast(c, last, 4)
		return errors.Join(c.Finalize(), mpi.WaitAll(request, unawaited), equal("the sum", sum[0], 5), equal("the broadcast", last[0], 4))
	})
}

func TestAWaitThatGivesUpCanBeRepeated(t *testing.T) {
	pair(t, func(c *mpi.Comm) error {
		return errors.Join(expect(c, nil, 1, 0), mpi.WaitAll(c.Ibarrier()), mpi.Send(c, noise(0, large), 1, 0))
	}, func(c *mpi.Comm) (err error) {
		buf := make([]byte, large)
		barrier, receiving := c.Ibarrier(), mpi.Irecv(c, buf, 0, 0)
		for _, wait := range []func(context.Context) error{
			func(ctx context.Context) error { return onlyError(barrier.WaitContext(ctx)) },
			func(ctx context.Context) error { return onlyError(c.ProbeContext(ctx, 0, 1)) },
			func(ctx context.Context) error { return mpi.WaitAllContext(ctx, mpi.Isend(c, buf, 9, 0), receiving) },
			func(ctx context.Context) error {
				index, _, err := mpi.WaitAnyContext(ctx, barrier, receiving)
				if index != -1 {
					return nil
				}
				return err
			},
		} {
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
			err = errors.Join(err, fails(wait(ctx), context.DeadlineExceeded))
			cancel()
		}
		return errors.Join(err, mpi.Send(c, []byte{}, 0, 0), mpi.WaitAllContext(t.Context(), barrier, receiving), same("the message", buf, noise(0, large)))
	})
}
