package mpi_test

import (
	"errors"
	"testing"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/srcp/mpi"
)

func TestFinalizeDrainsAndThenRefuses(t *testing.T) {
	unfinished(t, 3, func(c *mpi.Comm) error {
		buf, previous := make([]byte, 5<<20), (c.Rank()+2)%3
		receiving, never := mpi.Irecv(c, buf, previous, 0), mpi.Irecv(c, []int{0}, previous, 1)
		mpi.Isend(c, noise(c.Rank(), len(buf)), (c.Rank()+1)%3, 0)
		_, splitErr := c.Dup()
		err := errors.Join(splitErr, c.Finalize(), same("the message", buf, noise(previous, len(buf))), mpi.WaitAll(receiving))
		_, _, probeErr := c.Iprobe(0, 0)
		for _, later := range []error{
			mpi.WaitAll(never), c.Finalize(), c.Barrier(), probeErr, mpi.Send(c, buf, 0, 0), mpi.Send(c, buf, mpi.NoRank, 0), onlyError(mpi.Recv(c, buf, 0, 0)),
		} {
			err = errors.Join(err, fails(later, mpi.ErrFinalized))
		}
		return err
	})
}

func TestNobodyWaitsForARankThatHasFinalised(t *testing.T) {
	unfinished(t, 3, func(c *mpi.Comm) error {
		buf := make([]byte, large)
		switch c.Rank() {
		case 0:
			return errors.Join(blames(onlyError(mpi.Recv(c, buf, 2, 1)), mpi.ErrFinalized, 2), blames(onlyError(c.Probe(2, 1)), mpi.ErrFinalized, 2),
				expect(c, noise(0, small), 2, 0), blames(mpi.Send(c, buf, 2, 9), mpi.ErrFinalized, 2), mpi.Send(c, buf[:1], 1, 0),
				fails(onlyError(mpi.Recv(c, buf, mpi.AnySource, 0)), mpi.ErrFinalized, "every other"), c.Finalize())
		case 1:
			return errors.Join(expect(c, buf[:1], mpi.AnySource, 0), c.Finalize())
		}
		return errors.Join(mpi.Send(c, noise(0, small), 0, 0), fails(c.Finalize(), nil, "never received: 1 in all", "rank 0 with tag 9"))
	})
}

func TestMessagesThatNobodyReceivesDoNotHangFinalize(t *testing.T) {
	unfinished(t, 2, func(c *mpi.Comm) error {
		mpi.Isend(c, noise(0, small), 1-c.Rank(), 0)
		unwanted := mpi.Isend(c, noise(0, large), 1-c.Rank(), 0)
		return errors.Join(fails(c.Finalize(), nil, "2 in all"), blames(mpi.WaitAll(unwanted), mpi.ErrFinalized, 1-c.Rank()))
	})
}

func TestAbortReachesEveryCall(t *testing.T) {
	buf := make([]byte, large)
	calls := []func(c *mpi.Comm) error{
		func(c *mpi.Comm) error { return onlyError(mpi.Recv(c, []int{0}, mpi.AnySource, 1)) },
		func(c *mpi.Comm) error { return mpi.Send(c, buf, 0, 2) },
		func(c *mpi.Comm) error { return onlyError(c.Probe(1, 1)) },
		(*mpi.Comm).Barrier,
		(*mpi.Comm).Finalize,
	}
	finaliser, last := len(calls)-1, len(calls)
	unfinished(t, last+1, func(c *mpi.Comm) error {
		// A barrier that included the rank that finalises could rightly blame that one.
		colour := 0
		if c.Rank() == finaliser {
			colour = 1
		}
		part, err := c.Split(colour, 0)
		if c.Rank() < last {
			mpi.Isend(c, []int{}, last, 0)
			return errors.Join(err, blames(calls[c.Rank()](part), mpi.ErrAborted, last, "out of  cheese"), blames(c.Finalize(), mpi.ErrAborted, last))
		}
		for range last {
			err = errors.Join(err, onlyError(mpi.Recv(c, []int{}, mpi.AnySource, 0)))
		}
		c.Abort("out of \x1bcheese")
		return err
	})
}

func TestJobsEndCleanlyAgainAndAgain(t *testing.T) {
	for range 30 {
		testjob.Run(t, 4, func(*mpi.Comm) error { return nil })
	}
}

func TestTheLastRankLeftStillHearsFromItself(t *testing.T) {
	pair(t, func(c *mpi.Comm) error {
		err := blames(onlyError(c.Probe(1, 0)), mpi.ErrFinalized, 1)
		for _, size := range []int{small, large} {
			sending := mpi.Isend(c, noise(0, size), 0, 0)
			if err = errors.Join(err, expect(c, noise(0, size), mpi.AnySource, 0)); err != nil {
				return err
			}
			err = mpi.WaitAll(sending)
		}
		buf := []int{0}
		receiving := mpi.Irecv(c, buf, mpi.AnySource, 0)
		_, done, testErr := receiving.Test()
		return errors.Join(err, testErr, equal("done", done, false), mpi.Send(c, []int{7}, 0, 0), mpi.WaitAll(receiving), equal("the message", buf[0], 7))
	}, func(*mpi.Comm) error { return nil })
}
