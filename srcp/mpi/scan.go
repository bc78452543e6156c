package mpi

// Scan combines the data of ranks 0 to i, element by element, into rank i's result, which
// must be as long as data and may be the same slice.
func Scan[T any](c *Comm, data, result []T, op Op[T]) error {
	k := begin[T](c, callScan, 0)
	if !k.need("result", result, len(data)) {
		return k.err
	} else if op == nil {
		return errNoOp
	}
	copy(result, data)
	k.scan(0, result, make([]T, len(data)), op)
	return k.err
}

// Exscan is Scan without a rank's own data: rank i gets, to the bit, what Scan gives rank i-1.
// Rank 0's result is left as it was, so fill it beforehand with what an empty sum should be.
func Exscan[T any](c *Comm, data, result []T, op Op[T]) error {
	k := begin[T](c, callExscan, 0)
	if !k.need("result", result, len(data)) {
		return k.err
	} else if op == nil {
		return errNoOp
	}
	theirs := make([]T, len(data))
	if k.swap(data, c.along(1, 0), theirs, c.along(-1, 0)); k.err == nil && c.rank > 0 {
		copy(result, theirs)
		k.scan(1, result, theirs, op)
	}
	return k.err
}

// scan is Hillis and Steele's, over the ranks from first on: each round doubles the run of
// ranks that ours covers.
func (k *collective[T]) scan(first int, ours, theirs []T, op Op[T]) {
	for distance := 1; distance < k.Size()-first; distance *= 2 {
		from := k.along(-distance, first)
		if k.swap(ours, k.along(distance, first), theirs, from); from != NoRank {
			k.combine(op, ours, theirs, true)
		}
	}
}

// along returns the rank that is distance further on, or NoRank if that is before first or past the last.
func (c *Comm) along(distance, first int) int {
	if rank := c.rank + distance; first <= rank && rank < c.Size() {
		return rank
	}
	return NoRank
}
