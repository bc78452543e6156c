package mpi

import "slices"

// Gatherv is Gather for data of any length: rank i gives counts[i] elements. Only root uses
// counts and all, which must be as long as their sum.
func Gatherv[T any](c *Comm, data, all []T, counts []int, root int) error {
	k := begin[T](c, callGatherv, root)
	whole := k.cutAtRoot(all, counts, "data", data, root)
	if k.err != nil {
		return k.err
	}
	// The counts go up the tree first, so that each rank can make room for its branch.
	parent, own, children := tree(c.rank, c.Size(), root)
	given := make([]int64, own.end-own.first)
	given[c.rank-own.first] = int64(len(data))
	for _, child := range slices.Backward(children) {
		k.counting().take(of(child, own, given, 1), child.head)
	}
	k.counting().give(given, parent)
	for rank, count := range whole.counts {
		k.agree(rank, given[rank], count)
	}
	if k.err != nil {
		return k.err
	} else if c.rank != root {
		whole = branchBlocks(given, data)
	}
	copy(whole.at(c.rank-own.first), data)
	for _, child := range slices.Backward(children) {
		k.take(whole.run(child.first-own.first, child.end-own.first), child.head)
	}
	k.give(whole.all, parent)
	return k.err
}

// Scatterv is Scatter for blocks of any length: rank i gets counts[i] elements, and its buf must
// be that long. Only root uses counts and all, which must be as long as their sum.
func Scatterv[T any](c *Comm, all []T, counts []int, buf []T, root int) error {
	k := begin[T](c, callScatterv, root)
	whole := k.cutAtRoot(all, counts, "buf", buf, root)
	if k.err != nil {
		return k.err
	}
	parent, own, children := tree(c.rank, c.Size(), root)
	due := whole.counts
	if c.rank != root {
		due = make([]int64, own.end-own.first)
		k.counting().take(due, parent)
		k.agree(root, due[c.rank-own.first], int64(len(buf)))
	}
	for _, child := range children {
		k.counting().give(of(child, own, due, 1), child.head)
	}
	if k.err != nil {
		return k.err
	} else if c.rank != root {
		whole = branchBlocks(due, buf)
		k.take(whole.all, parent)
	}
	for _, child := range children {
		k.give(whole.run(child.first-own.first, child.end-own.first), child.head)
	}
	if k.err == nil {
		copy(buf, whole.at(c.rank-own.first))
	}
	return k.err
}

// cutAtRoot checks root's arguments, of which own is its block. Other ranks get no blocks.
func (k *collective[T]) cutAtRoot(all []T, counts []int, ownName string, own []T, root int) (whole blocks[T]) {
	if k.err == nil && k.rank == root {
		if whole = k.cut("all", all, "counts", counts); k.err == nil {
			k.need(ownName, own, counts[root])
		}
	}
	return whole
}

// branchBlocks makes room for a branch's blocks. A leaf needs no more than its own slice.
func branchBlocks[T any](counts []int64, own []T) blocks[T] {
	b := layOut[T](counts)
	if b.all = own; len(counts) > 1 {
		b.all = make([]T, b.total())
	}
	return b
}
