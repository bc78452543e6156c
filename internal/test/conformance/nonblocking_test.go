//go:build linux

package conformance

import (
	"slices"

	"github.com/srcp/srcp/srcp/mpi"
)

// nonBlocking has several collectives under way at once, and a blocking one behind them. It
// waits for the last first.
func (t *transcript) nonBlocking(world *mpi.Comm) error {
	for i, n := range allreduceLengths {
		root, data := i%world.Size(), affineMaps(world.Rank(), n)
		broadcast, composed, sum, highest := slices.Clone(data), make([]int64, n), slices.Clone(data), make([]int64, n)
		requests := []*mpi.Request{
			mpi.Iallreduce(world, data, composed, compose), mpi.Ibcast(world, broadcast, root),
			world.Ibarrier(), mpi.Iallreduce(world, sum, sum, mpi.Sum),
		}
		if err := mpi.Allreduce(world, data, highest, mpi.Max); err != nil {
			return err
		}
		slices.Reverse(requests)
		if err := mpi.WaitAll(requests...); err != nil {
			return err
		}
		t.add("Iallreduce composition of %d:%s", n, exactly(composed))
		t.add("Ibcast of %d from %d:%s", n, root, exactly(broadcast))
		t.add("Iallreduce sum in place of %d:%s", n, exactly(sum))
		t.add("Allreduce behind others of %d:%s", n, exactly(highest))
	}
	return t.lateBarrier(world)
}

// lateBarrier has rank 0 start the barrier only once the others have told it whether theirs is over.
func (t *transcript) lateBarrier(world *mpi.Comm) error {
	reports, err := world.Dup()
	if err != nil {
		return err
	}
	var request *mpi.Request
	over, all := []int64{0}, make([]int64, world.Size())
	if world.Rank() != 0 {
		request = world.Ibarrier()
		if _, done, _ := request.Test(); done {
			over[0] = 1
		}
	}
	if err := mpi.Allgather(reports, over, all); err != nil {
		return err
	}
	if world.Rank() == 0 {
		request = world.Ibarrier()
	}
	t.add("Ibarrier over before rank 0 came:%s", exactly(all))
	return mpi.WaitAll(request)
}
