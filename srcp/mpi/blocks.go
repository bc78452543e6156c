package mpi

import (
	"fmt"
	"math"
	"slices"
)

// blocks is a slice that is cut into consecutive parts of varying length.
type blocks[T any] struct {
	all []T
	// counts has a fixed width, since ranks send it to each other.
	counts []int64
	// starts has an extra element, for the end of the last block.
	starts []int
}

// layOut returns blocks that have no elements yet.
func layOut[T any](counts []int64) blocks[T] {
	b := blocks[T]{counts: counts, starts: make([]int, len(counts)+1)}
	for i, count := range counts {
		b.starts[i+1] = b.starts[i] + int(count)
	}
	return b
}

func (b blocks[T]) total() int { return b.starts[len(b.counts)] }

// run returns the blocks from first to just before end.
func (b blocks[T]) run(first, end int) []T { return b.all[b.starts[first]:b.starts[end]] }

func (b blocks[T]) at(i int) []T { return b.run(i, i+1) }

// cut divides one of the caller's slices into a block for each rank. The result is only
// for use if the call has not failed.
func (k *collective[T]) cut(name string, slice []T, countsName string, counts []int) (b blocks[T]) {
	if k.err != nil {
		return b
	} else if len(counts) != k.Size() {
		k.err = fmt.Errorf("mpi: %s needs a count for each of %d ranks in %s, which has %d", k.name(), k.Size(), countsName, len(counts))
		return b
	}
	wide, room := make([]int64, len(counts)), math.MaxInt
	for rank, count := range counts {
		if count < 0 || count > room {
			k.err = fmt.Errorf("mpi: %s has %d in %s[%d]: counts must not be negative, and must add up to the length of %s", k.name(), count, countsName, rank, name)
			return b
		}
		wide[rank], room = int64(count), room-count
	}
	b = layOut[T](wide)
	b.all = slice
	k.need(name, slice, b.total())
	return b
}

// counting returns the same call, for sending counts in place of elements.
func (k *collective[T]) counting() *collective[int64] { return (*collective[int64])(k) }

// agree ends the job unless a count from another rank is the one that this rank expects.
func (k *collective[T]) agree(rank int, theirs, ours int64) {
	if k.err == nil && theirs != ours {
		k.job.mu.Lock()
		defer k.job.mu.Unlock()
		k.err = k.compare(k.tag, Status{Source: rank, Tag: k.tag, Count: int(theirs)}, int(ours), false)
	}
}

// ring returns n elements from first on, going round past the end. It copies only if it must.
func ring[T any](all []T, first, n int) []T {
	if first+n <= len(all) {
		return all[first:][:n]
	}
	return slices.Concat(all[first:], all[:first+n-len(all)])
}
