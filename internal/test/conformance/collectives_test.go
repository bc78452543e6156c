//go:build linux

package conformance

import (
	"errors"
	"slices"

	"github.com/srcp/srcp/srcp/mpi"
)

// Lengths are in elements of 8 bytes. They lie on both sides of 16 KiB for Allreduce and of
// 256 bytes for Alltoall, where the algorithms change.
var (
	allreduceLengths = []int{0, 1, 7, 2047, 2048, 2049, 5003}
	reduceLengths    = []int{7, 2049}
	blockLengths     = []int{1, 31, 32, 33, 2500}
)

func (t *transcript) reductions(world *mpi.Comm) error {
	return errors.Join(
		arithmetic(t, world, "integer", integers), arithmetic(t, world, "float", quarters),
		reduce(t, world, "composition", affineMaps, compose))
}

func arithmetic[T element](t *transcript, world *mpi.Comm, kind string, input func(rank, n int) []T) error {
	return errors.Join(
		reduce(t, world, kind+" sum", input, mpi.Sum), reduce(t, world, kind+" product", input, mpi.Product),
		reduce(t, world, kind+" min", input, mpi.Min), reduce(t, world, kind+" max", input, mpi.Max))
}

func reduce[T element](t *transcript, world *mpi.Comm, name string, input func(rank, n int) []T, op mpi.Op[T]) error {
	for _, n := range allreduceLengths {
		data, result := input(world.Rank(), n), make([]T, n)
		if err := mpi.Allreduce(world, data, result, op); err != nil {
			return err
		}
		t.add("Allreduce %s of %d:%s", name, n, exactly(result))
		if !slices.Contains(reduceLengths, n) {
			continue
		}
		for root := range world.Size() {
			clear(result)
			if err := mpi.Reduce(world, data, result, op, root); err != nil {
				return err
			}
			if world.Rank() == root {
				t.add("Reduce %s of %d:%s", name, n, exactly(result))
			}
		}
	}
	return reduceInParts(t, world, name, input, op)
}

// movements are the collectives that only copy.
func (t *transcript) movements(world *mpi.Comm) error {
	for _, n := range blockLengths {
		data := affineMaps(world.Rank(), n*world.Size())
		for root := range world.Size() {
			if err := t.rootedMovements(world, data, n, root); err != nil {
				return err
			}
		}
		gathered, exchanged := make([]int64, len(data)), make([]int64, len(data))
		if err := errors.Join(mpi.Allgather(world, data[:n], gathered), mpi.Alltoall(world, data, exchanged)); err != nil {
			return err
		}
		t.add("Allgather of %d:%s", n, exactly(gathered))
		t.add("Alltoall of %d:%s", n, exactly(exchanged))
	}
	return nil
}

func (t *transcript) rootedMovements(world *mpi.Comm, data []int64, n, root int) error {
	broadcast, gathered, scattered := slices.Clone(data[:n]), make([]int64, len(data)), make([]int64, n)
	err := errors.Join(mpi.Bcast(world, broadcast, root), mpi.Gather(world, data[:n], gathered, root), mpi.Scatter(world, data, scattered, root))
	t.add("Bcast of %d from %d:%s", n, root, exactly(broadcast))
	if world.Rank() == root {
		t.add("Gather of %d:%s", n, exactly(gathered))
	}
	t.add("Scatter of %d from %d:%s", n, root, exactly(scattered))
	return err
}

func (t *transcript) splits(world *mpi.Comm) error {
	rank, size := world.Rank(), world.Size()
	return errors.Join(
		t.split(world, "with equal keys", rank%2, 0),
		t.split(world, "in reverse", 0, -rank),
		t.split(world, "with some ties", rank/5*1000, rank*2%3-1),
		t.split(world, "with some left out", rank%3-1, (size-rank)/4),
		t.split(world, "with all left out", -1, rank),
		t.split(world, "into singles", size-rank, 7),
		t.members(world, "by host", world.SplitByHost))
}

func (t *transcript) split(world *mpi.Comm, name string, colour, key int) error {
	return t.members(world, name, func() (*mpi.Comm, error) { return world.Split(colour, key) })
}

// members records who is in a new communicator, through that communicator.
func (t *transcript) members(world *mpi.Comm, name string, split func() (*mpi.Comm, error)) error {
	part, err := split()
	if part == nil {
		t.add("Split %s: none", name)
		return err
	}
	members := make([]int64, part.Size())
	err = mpi.Allgather(part, []int64{int64(world.Rank())}, members)
	t.add("Split %s, rank %d of %d:%s", name, part.Rank(), part.Size(), exactly(members))
	return err
}
