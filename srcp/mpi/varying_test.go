package mpi_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/srcp/mpi"
)

// foldedBlocks composes the blocks of the ranks below end.
func foldedBlocks(end, length int) []affine {
	folded := blockOf(0, length)
	for rank := 1; rank < end; rank++ {
		for i, theirs := range blockOf(rank, length) {
			folded[i] = compose(folded[i], theirs)
		}
	}
	return folded
}

// varying takes the length of every block from lengths.
func varying(c *mpi.Comm, lengths, roots []int) error {
	me := c.Rank()
	between := func(from, to int) int { return lengths[(from+from*to+2*to)%len(lengths)] }
	var counts, sendCounts, recvCounts []int
	var all, outgoing, incoming []affine
	var start int
	for rank := range c.Size() {
		if rank == me {
			start = len(all)
		}
		counts, all = append(counts, between(rank, 0)), append(all, blockOf(rank, between(rank, 0))...)
		sendCounts, outgoing = append(sendCounts, between(me, rank)), append(outgoing, blockOf(100*me+rank, between(me, rank))...)
		recvCounts, incoming = append(recvCounts, between(rank, me)), append(incoming, blockOf(100*rank+me, between(rank, me))...)
	}
	mine, long := blockOf(me, counts[me]), blockOf(me, len(all))
	share := foldedBlocks(c.Size(), len(all))[start:][:len(mine)]
	var errs []error
	check := func(name string, want []affine, call func(got []affine) error) {
		got := make([]affine, len(want))
		errs = append(errs, call(got), same(name, got, want))
	}
	check("Allgatherv", all, func(got []affine) error { return mpi.Allgatherv(c, mine, got, counts) })
	check("Allgatherv in place", all, func(got []affine) error {
		return mpi.Allgatherv(c, got[start:][:copy(got[start:], mine)], got, counts)
	})
	check("Alltoallv", incoming, func(got []affine) error { return mpi.Alltoallv(c, outgoing, sendCounts, got, recvCounts) })
	check("ReduceScatter", share, func(got []affine) error { return mpi.ReduceScatter(c, long, got, counts, compose) })
	check("ReduceScatter in place", share, func(got []affine) error {
		data := slices.Clone(long)
		defer copy(got, data)
		return mpi.ReduceScatter(c, data, data[:len(got)], counts, compose)
	})
	for _, root := range roots {
		rootAll, rootCounts := map[int][]affine{root: all}[me], map[int][]int{root: counts}[me]
		check("Gatherv", rootAll, func(got []affine) error { return mpi.Gatherv(c, mine, got, rootCounts, root) })
		check("Scatterv", mine, func(got []affine) error { return mpi.Scatterv(c, rootAll, rootCounts, got, root) })
	}

	n := slices.Max(lengths)
	data, before := blockOf(me, n), foldedBlocks(me, n)
	check("Scan", foldedBlocks(me+1, n), func(got []affine) error { return mpi.Scan(c, data, got, compose) })
	check("Scan in place", foldedBlocks(me+1, n), func(got []affine) error { copy(got, data); return mpi.Scan(c, got, got, compose) })
	check("Exscan in place", before, func(got []affine) error { copy(got, data); return mpi.Exscan(c, got, got, compose) })
	if me == 0 {
		clear(before)
	}
	check("Exscan", before, func(got []affine) error { return mpi.Exscan(c, data, got, compose) })
	return errors.Join(append(errs, same("the data afterwards", slices.Concat(mine, long, data),
		slices.Concat(blockOf(me, len(mine)), blockOf(me, len(all)), blockOf(me, n))))...)
}

func TestVaryingCollectivesAndScansMatchTheirDefinitions(t *testing.T) {
	for _, size := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 13} {
		testjob.Run(t, size, func(c *mpi.Comm) error {
			var roots []int
			for root := range size {
				roots = append(roots, root)
			}
			// Alltoallv forwards blocks of up to 32 of these elements.
			return errors.Join(varying(c, []int{0}, roots[:1]), varying(c, []int{3, 0, 32, 1, 33}, roots), varying(c, []int{0, 9001, 2, 0, 0, 70, 1}, roots[size/2:][:1]))
		})
	}
}

func TestRoundingIsTheSameInRelatedReductions(t *testing.T) {
	const size, each = 7, 20
	testjob.Run(t, size, func(c *mpi.Comm) error {
		data := make([]float64, size*each)
		for i := range data {
			data[i] = math.Tan(float64(i*size + c.Rank()))
		}
		whole, scanned, before, share := slices.Clone(data), slices.Clone(data), slices.Clone(data), make([]float64, each)
		err := errors.Join(mpi.Allreduce(c, data, whole, mpi.Sum), mpi.ReduceScatter(c, data, share, slices.Repeat([]int{each}, size), mpi.Sum),
			same("ReduceScatter", share, whole[c.Rank()*each:][:each]), mpi.Scan(c, data, scanned, mpi.Sum), mpi.Exscan(c, data, before, mpi.Sum),
			onlyError(mpi.Sendrecv(c, scanned, (c.Rank()+1)%size, 0, whole, (c.Rank()+size-1)%size, 0)))
		if c.Rank() == 0 {
			return err
		}
		return errors.Join(err, same("Exscan", before, whole))
	})
}

func TestSmallVaryingCollectivesSendLogarithmicallyManyMessages(t *testing.T) {
	// Each round has a message of counts and one of elements.
	const size, most = 16, 2 * 4
	testjob.Run(t, size, func(c *mpi.Comm) error {
		one, all, counts := []int{1}, make([]int, size), slices.Repeat([]int{1}, size)
		calls := []func() error{
			func() error { return mpi.Gatherv(c, one, all, counts, 3) },
			func() error { return mpi.Scatterv(c, all, counts, one, 3) },
			func() error { return mpi.Allgatherv(c, one, all, counts) },
			func() error { return mpi.Alltoallv(c, counts, counts, all, counts) },
			func() error { return mpi.ReduceScatter(c, all, one, counts, mpi.Sum) },
			func() error { return mpi.Scan(c, one, one, mpi.Sum) },
			func() error { return mpi.Exscan(c, one, one, mpi.Sum) },
		}
		for i, call := range calls {
			// The mean of many calls leaves out the messages that open sessions.
			const repeats = 40
			before := c.Stats().MessagesSent
			for range repeats {
				if err := call(); err != nil {
					return err
				}
			}
			if sent := (c.Stats().MessagesSent - before) / repeats; sent > most {
				return fmt.Errorf("call %d sent %d messages", i, sent)
			}
		}
		return nil
	})
}

func TestWrongCountsAndBuffersAreRefused(t *testing.T) {
	testjob.Run(t, 1, func(c *mpi.Comm) error {
		one, two, three := []int{1}, []int{2, 0}, make([]int, 3)
		return errors.Join(
			fails(mpi.Gatherv(c, one, one, nil, 0), nil, "Gatherv needs a count for each of 1 ranks in counts, which has 0"),
			fails(mpi.Gatherv(c, one, two, two[:1], 0), nil, "2 elements in data"),
			fails(mpi.Gatherv(c, one, one, one, 1), nil, "root is 1"),
			fails(mpi.Scatterv(c, one, two[:1], two, 0), nil, "2 elements in all"),
			fails(mpi.Scatterv(c, two, two[:1], one, 0), nil, "2 elements in buf"),
			fails(mpi.Allgatherv(c, one, one, []int{-1}), nil, "-1 in counts[0]"),
			fails(mpi.Allgatherv(c, two, one, one), nil, "1 elements in data"),
			fails(mpi.Allgatherv(c, []string{""}, []string{""}, one), mpi.ErrType),
			fails(mpi.Alltoallv(c, one, one, three, one), nil, "1 elements in buf"),
			fails(mpi.Alltoallv(c, one, one, two, two[:1]), nil, "its own block"),
			fails(mpi.Alltoallv(c, three[:2], two[:1], three[1:], two[:1]), nil, "overlap"),
			mpi.Alltoallv(c, three[:1], one, three[1:2], one),
			fails(mpi.ReduceScatter(c, two, one, two[:1], mpi.Sum), nil, "2 elements in result"),
			fails(mpi.ReduceScatter(c, one, one, one, nil), nil, "operation is nil"),
			fails(mpi.Scan(c, two, one, mpi.Sum), nil, "2 elements in result"),
			fails(mpi.Scan(c, one, one, nil), nil, "operation is nil"),
			fails(mpi.Exscan(c, two, one, mpi.Sum), nil, "2 elements in result"),
			fails(mpi.Exscan(c, one, one, nil), nil, "operation is nil"))
	})
	testjob.Run(t, 3, func(c *mpi.Comm) error {
		return fails(mpi.Allgatherv[int](c, nil, nil, []int{math.MaxInt, math.MaxInt, 2}), nil, "counts[1]")
	})

	_, err := (*mpi.Comm)(nil).SplitByHost()
	for _, err := range []error{
		err, mpi.Allgatherv[int](nil, nil, nil, nil), mpi.Gatherv[int](nil, nil, nil, nil, 0), mpi.Scatterv[int](nil, nil, nil, nil, 0), mpi.Alltoallv[int](nil, nil, nil, nil, nil),
		mpi.ReduceScatter[int](nil, nil, nil, nil, mpi.Sum), mpi.Scan[int](nil, nil, nil, mpi.Sum), mpi.Exscan[int](nil, nil, nil, mpi.Sum),
	} {
		must(t, fails(err, nil, "did not come from Init"))
	}
}

// Rank 0 moves an element from one of its counts to the next, so that their sum shows nothing.
func TestCountsThatDisagreeEndTheJob(t *testing.T) {
	for _, shape := range []struct{ size, each int }{{4, 2}, {9, 2}, {9, 33}} {
		own := func() []int { return make([]int, shape.each) }
		all := func() []int { return make([]int, shape.size*shape.each) }
		even := slices.Repeat([]int{shape.each}, shape.size)
		for name, call := range map[string]func(c *mpi.Comm, counts []int) error{
			"Gatherv":       func(c *mpi.Comm, counts []int) error { return mpi.Gatherv(c, own(), all(), counts, 0) },
			"Scatterv":      func(c *mpi.Comm, counts []int) error { return mpi.Scatterv(c, all(), counts, own(), 0) },
			"Allgatherv":    func(c *mpi.Comm, counts []int) error { return mpi.Allgatherv(c, own(), all(), counts) },
			"Alltoallv":     func(c *mpi.Comm, counts []int) error { return mpi.Alltoallv(c, all(), even, all(), counts) },
			"ReduceScatter": func(c *mpi.Comm, counts []int) error { return mpi.ReduceScatter(c, all(), own(), counts, mpi.Sum) },
		} {
			unfinished(t, shape.size, func(c *mpi.Comm) error {
				counts := slices.Clone(even)
				if c.Rank() == 0 {
					counts[2]--
					counts[3]++
				}
				// A rank whose own result is right may hear of it only in its next call.
				err, misled := call(c, counts), c.Rank() == 0
				if name == "Scatterv" {
					misled = c.Rank() == 2 || c.Rank() == 3
				}
				if err == nil && !misled {
					err = c.Barrier()
				}
				return fails(err, nil, name, "different lengths")
			})
		}
	}
}
