package mpi

import (
	"math/bits"
	"slices"
)

// halvingSize is the bytes from which moving half as much is worth twice the rounds.
const halvingSize = 16 << 10

// Allreduce is Reduce with the result on every rank, identical to the bit.
func Allreduce[T any](c *Comm, data, result []T, op Op[T]) error {
	return begin[T](c, callAllreduce, 0).allreduce(data, result, op)
}

func (k *collective[T]) allreduce(data, result []T, op Op[T]) error {
	c := k.Comm
	if !k.need("result", result, len(data)) {
		return k.err
	} else if op == nil {
		return errNoOp
	}
	copy(result, data)

	// The rounds need a number of ranks that is a power of two. So the first ranks pair up, and
	// the odd one of each pair takes part for both.
	players := 1 << (bits.Len(uint(c.Size())) - 1)
	pairs := c.Size() - players
	paired := c.rank < 2*pairs
	if paired && c.rank%2 == 0 {
		k.give(result, c.rank+1)
		k.take(result, c.rank+1)
		return k.err
	}
	theirs, me := make([]T, len(result)), c.rank-pairs
	if paired {
		me = c.rank / 2
		k.take(theirs, c.rank-1)
		k.combine(op, result, theirs, true)
	}
	partners := make([]int, 0, bits.UintSize)
	for bit := 1; bit < players; bit *= 2 {
		other := me ^ bit
		partners = append(partners, min(2*other+1, other+pairs))
	}
	if e, _ := elementsOf(result); len(e.bytes) < halvingSize {
		k.double(partners, result, theirs, op)
	} else {
		k.halve(partners, result, theirs, op)
	}
	if paired {
		k.give(result, c.rank-1)
	}
	return k.err
}

// double is recursive doubling: partners swap all that they have.
func (k *collective[T]) double(partners []int, ours, theirs []T, op Op[T]) {
	for _, partner := range partners {
		k.swap(ours, partner, theirs, partner)
		k.combine(op, ours, theirs, partner < k.rank)
	}
}

// halve is Rabenseifner's method: partners each reduce one half, and swap the results afterwards.
func (k *collective[T]) halve(partners []int, ours, theirs []T, op Op[T]) {
	if len(partners) == 0 {
		return
	}
	partner := partners[0]
	halves := [][]T{ours[:len(ours)/2], ours[len(ours)/2:]}
	if partner < k.rank {
		slices.Reverse(halves)
	}
	kept, given := halves[0], halves[1]
	k.swap(given, partner, theirs[:len(kept)], partner)
	k.combine(op, kept, theirs, partner < k.rank)
	k.halve(partners[1:], kept, theirs, op)
	k.swap(kept, partner, given, partner)
}
