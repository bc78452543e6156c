package mpi_test

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/srcp/mpi"
)

// affine is x ↦ A·x + B. Composing two is associative, and not commutative.
type affine struct{ A, B uint32 }

func compose(f, g affine) affine { return affine{f.A * g.A, f.B*g.A + g.B} }

func blockOf(rank, length int) []affine {
	block := make([]affine, length)
	for i := range block {
		block[i] = affine{uint32(2*(rank+i) + 3), uint32(1000*rank + i)}
	}
	return block
}

func collectives(c *mpi.Comm, length int, roots []int) error {
	mine, reduced := blockOf(c.Rank(), length), blockOf(0, length)
	var all, outgoing, incoming []affine
	for rank := range c.Size() {
		theirs := blockOf(rank, length)
		for i := 0; i < length && rank > 0; i++ {
			reduced[i] = compose(reduced[i], theirs[i])
		}
		all = append(all, theirs...)
		outgoing, incoming = append(outgoing, blockOf(100*c.Rank()+rank, length)...), append(incoming, blockOf(100*rank+c.Rank(), length)...)
	}
	var errs []error
	check := func(name string, want []affine, call func(got []affine) error) {
		got := make([]affine, len(want))
		errs = append(errs, call(got), same(name, got, want))
	}
	check("Allreduce", reduced, func(got []affine) error { return mpi.Allreduce(c, mine, got, compose) })
	check("Allreduce in place", reduced, func(got []affine) error { copy(got, mine); return mpi.Allreduce(c, got, got, compose) })
	check("Allgather", all, func(got []affine) error { return mpi.Allgather(c, mine, got) })
	check("Alltoall", incoming, func(got []affine) error { return mpi.Alltoall(c, outgoing, got) })
	for _, root := range roots {
		atRoot := func(data []affine) []affine { return map[int][]affine{root: data}[c.Rank()] }
		check("Bcast", blockOf(root, length), func(got []affine) error { copy(got, atRoot(mine)); return mpi.Bcast(c, got, root) })
		check("Reduce", atRoot(reduced), func(got []affine) error { return mpi.Reduce(c, mine, got, compose, root) })
		check("Gather", atRoot(all), func(got []affine) error { return mpi.Gather(c, mine, got, root) })
		check("Scatter", mine, func(got []affine) error { return mpi.Scatter(c, atRoot(all), got, root) })
	}
	return errors.Join(append(errs, same("the data afterwards", mine, blockOf(c.Rank(), length)))...)
}

func TestCollectivesMatchTheirDefinitions(t *testing.T) {
	for _, size := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 13} {
		testjob.Run(t, size, func(c *mpi.Comm) error {
			var roots []int
			for root := range size {
				roots = append(roots, root)
			}
			return errors.Join(collectives(c, 0, roots[:1]), collectives(c, 3, roots), collectives(c, 9001, roots[size/2:][:1]))
		})
	}
}

func TestCollectivesSendLogarithmicallyManyMessages(t *testing.T) {
	const size, logarithm = 16, 4
	one, all := []int{1}, make([]int, size)
	testjob.Run(t, size, func(c *mpi.Comm) (err error) {
		one, all := slices.Clone(one), slices.Clone(all)
		for i, call := range []func() error{
			c.Barrier,
			func() error { return mpi.Bcast(c, one, 3) },
			func() error { return mpi.Reduce(c, one, one, mpi.Sum, 3) },
			func() error { return mpi.Allreduce(c, one, one, mpi.Sum) },
			func() error { return mpi.Gather(c, one, all, 3) },
			func() error { return mpi.Scatter(c, all, one, 3) },
			func() error { return mpi.Allgather(c, one, all) },
			func() error { return mpi.Alltoall(c, slices.Clone(all), all) },
		} {
			// The first call opens links, and a rank passes on a few frames for others at any time.
			const repeats = 20
			err = errors.Join(err, call(), c.Barrier())
			before := c.Stats().MessagesSent
			for range repeats {
				err = errors.Join(err, call())
			}
			if sent := (c.Stats().MessagesSent - before) / repeats; sent > logarithm+1 {
				err = errors.Join(err, fmt.Errorf("call %d sent %d messages", i, sent))
			}
		}
		return err
	})
}

func TestNoRankPassesABarrierEarly(t *testing.T) {
	const size, rounds = 7, 50
	var entered atomic.Int64
	testjob.Run(t, size, func(c *mpi.Comm) error {
		for round := range int64(rounds) {
			entered.Add(1)
			if err := c.Barrier(); err != nil {
				return err
			} else if entered.Load() < size*(round+1) {
				return fmt.Errorf("it passed barrier %d early", round)
			}
		}
		return nil
	})
}

func TestSplitAndDupKeepMessagesApart(t *testing.T) {
	testjob.Run(t, 7, func(world *mpi.Comm) error {
		colour := []int{0, 5, 0, 5, 0, 5, -1}[world.Rank()]
		half, err := world.Split(colour, -world.Rank())
		if err != nil || colour < 0 {
			return errors.Join(err, equal("the communicator of no colour", half, nil))
		}
		twin, err := half.Dup()
		members := make([]int, 3)
		err = errors.Join(err, mpi.Allgather(twin, []int{world.Rank()}, members),
			same("the members", members, map[int][]int{0: {4, 2, 0}, 5: {5, 3, 1}}[colour]), equal("the rank", twin.Rank(), 2-world.Rank()/2))

		// A wildcard takes neither a twin's message nor a collective's.
		got, next, previous := make([]byte, 1), (half.Rank()+1)%3, (half.Rank()+2)%3
		wild := mpi.Irecv(half, got, mpi.AnySource, mpi.AnyTag)
		err = errors.Join(err, mpi.Send(twin, []byte{1}, next, 0), collectives(half, 1, []int{1}), mpi.Send(half, []byte{2}, next, 0))
		status, waitErr := wild.Wait()
		return errors.Join(err, waitErr, equal("the source", status.Source, previous), same("the message", got, []byte{2}), expect(twin, []byte{1}, previous, 0))
	})
}

func TestRanksThatDisagreeEndTheJob(t *testing.T) {
	for want, odd := range map[string]func(*mpi.Comm) error{
		"Barrier":           (*mpi.Comm).Barrier,
		"different lengths": func(c *mpi.Comm) error { return mpi.Allreduce(c, []int{1, 2}, []int{0, 0}, mpi.Sum) },
		"different types":   func(c *mpi.Comm) error { return mpi.Allreduce(c, []float64{1}, []float64{0}, mpi.Sum) },
	} {
		unfinished(t, 4, func(c *mpi.Comm) error {
			if c.Rank() == 2 {
				return fails(odd(c), nil, want, "Allreduce")
			}
			return fails(mpi.Allreduce(c, []int{1}, []int{0}, mpi.Sum), nil, want, "Allreduce")
		})
	}
}

func TestAlltoallInPlace(t *testing.T) {
	const size = 5
	for _, each := range []int{1, 1000} {
		testjob.Run(t, size, func(c *mpi.Comm) error {
			var data, want []int
			for i := range size * each {
				data, want = append(data, c.Rank()*size+i/each), append(want, i/each*size+c.Rank())
			}
			return errors.Join(mpi.Alltoall(c, data, data), same("the blocks", data, want))
		})
	}
}
