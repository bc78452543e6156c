package mpi

import "math/bits"

// ReduceScatter combines the ranks' data as Allreduce does, to the bit, and gives rank i the
// block of counts[i] elements that follows those of lower ranks. All ranks must give the same
// counts. data must be as long as their sum, and result, which may be part of it, as the block.
func ReduceScatter[T any](c *Comm, data, result []T, counts []int, op Op[T]) error {
	k := begin[T](c, callReduceScatter, 0)
	whole := k.cut("data", data, "counts", counts)
	if k.err != nil || !k.need("result", result, counts[c.rank]) {
		return k.err
	} else if op == nil {
		return errNoOp
	}

	// As in Allreduce, the first ranks pair up, and the odd one of each pair takes part for both.
	rounds := bits.Len(uint(c.Size())) - 1
	players := 1 << rounds
	pairs := c.Size() - players
	firstRank := func(player int) int { return min(2*player, player+pairs) }
	me, paired := max(c.rank/2, c.rank-pairs), c.rank < 2*pairs

	// Neighbours must meet first to keep operands in order. With the players' blocks in
	// bit-reversed order, each round then parts what is left in the middle.
	ours := blocks[T]{all: make([]T, 0, len(data)), starts: make([]int, players+1)}
	for place := range players {
		player := int(bits.Reverse(uint(place)) >> (bits.UintSize - rounds))
		ours.all = append(ours.all, whole.run(firstRank(player), firstRank(player+1))...)
		ours.starts[place+1] = len(ours.all)
	}
	if paired && c.rank%2 == 0 {
		k.compareCounts(whole.counts, c.rank+1, nil, NoRank)
		k.give(ours.all, c.rank+1)
		k.take(result, c.rank+1)
		return k.err
	}
	var theirs []T
	fold := func(given []T, to int, kept []T, from int) {
		if len(theirs) < len(kept) {
			theirs = make([]T, len(kept))
		}
		k.compareCounts(whole.counts, to, whole.counts, from)
		k.swap(given, to, theirs[:len(kept)], from)
		k.combine(op, kept, theirs, from < c.rank)
	}
	if paired {
		fold(nil, NoRank, ours.all, c.rank-1)
	}
	place := 0
	for bit, half := 1, players/2; bit < players; bit, half = 2*bit, half/2 {
		partner, other := firstRank((me^bit)+1)-1, place+half
		if me&bit != 0 {
			place, other = other, place
		}
		fold(ours.run(other, other+half), partner, ours.run(place, place+half), partner)
	}
	reduced := ours.at(place)
	own := len(reduced) - len(result)
	if paired {
		k.give(reduced[:own], c.rank-1)
	}
	if k.err == nil {
		copy(result, reduced[own:])
	}
	return k.err
}
