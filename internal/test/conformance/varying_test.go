//go:build linux

package conformance

import (
	"errors"

	"github.com/srcp/srcp/srcp/mpi"
)

// units multiply 0 to 4 to give the lengths of blocks. With 16, they lie on both sides of what
// Alltoallv forwards, and with 1200, runs of them lie on both sides of what one frame holds.
var units = []int{0, 1, 16, 1200}

// reducedUnits are smaller, since they are tried with each operation, and choose no algorithm.
var reducedUnits = []int{0, 1, 40}

// lengths returns the length of a block for each rank, and their sum.
func lengths(size, unit int, ends func(rank int) (from, to int)) (counts []int, total int) {
	for rank := range size {
		from, to := ends(rank)
		counts = append(counts, (2*from+from*to+3*to+1)%5*unit)
		total += counts[rank]
	}
	return counts, total
}

func towards(to int) func(int) (int, int) { return func(rank int) (int, int) { return rank, to } }

// varyingMovements are the collectives that copy blocks of varying length.
func (t *transcript) varyingMovements(world *mpi.Comm) (err error) {
	me, size := world.Rank(), world.Size()
	for _, unit := range units {
		for root := range size {
			counts, total := lengths(size, unit, towards(root))
			data, gathered, scattered := affineMaps(me, total), make([]int64, total), make([]int64, counts[me])
			err = errors.Join(err, mpi.Gatherv(world, data[:counts[me]], gathered, counts, root), mpi.Scatterv(world, data, counts, scattered, root))
			if me == root {
				t.add("Gatherv by %d:%s", unit, exactly(gathered))
			}
			t.add("Scatterv by %d from %d:%s", unit, root, exactly(scattered))
		}
		counts, total := lengths(size, unit, towards(0))
		gathered := make([]int64, total)
		err = errors.Join(err, mpi.Allgatherv(world, affineMaps(me, counts[me]), gathered, counts))
		t.add("Allgatherv by %d:%s", unit, exactly(gathered))

		sendCounts, sent := lengths(size, unit, func(rank int) (int, int) { return me, rank })
		recvCounts, due := lengths(size, unit, towards(me))
		exchanged := make([]int64, due)
		err = errors.Join(err, mpi.Alltoallv(world, affineMaps(me, sent), sendCounts, exchanged, recvCounts))
		t.add("Alltoallv by %d:%s", unit, exactly(exchanged))
	}
	return err
}

// reduceInParts covers the reductions that give each rank a result of its own.
func reduceInParts[T element](t *transcript, world *mpi.Comm, name string, input func(rank, n int) []T, op mpi.Op[T]) (err error) {
	me := world.Rank()
	for _, unit := range reducedUnits {
		data, scanned, before := input(me, unit), make([]T, unit), make([]T, unit)
		err = errors.Join(err, mpi.Scan(world, data, scanned, op), mpi.Exscan(world, data, before, op))
		t.add("Scan %s of %d:%s", name, unit, exactly(scanned))
		t.add("Exscan %s of %d:%s", name, unit, exactly(before))

		counts, total := lengths(world.Size(), unit, towards(0))
		share := make([]T, counts[me])
		err = errors.Join(err, mpi.ReduceScatter(world, input(me, total), share, counts, op))
		t.add("ReduceScatter %s by %d:%s", name, unit, exactly(share))
	}
	return err
}
