package mpi

import (
	"errors"
	"slices"
)

// branch is a run of ranks, and the one of them that speaks for it.
type branch struct{ first, end, head int }

// of returns the branch's part of blocks, which holds one of the given length for each rank of whole.
func of[T any](b, whole branch, blocks []T, length int) []T {
	return blocks[(b.first-whole.first)*length : (b.end-whole.first)*length]
}

// tree places a rank in a binomial tree, made by halving the ranks again and again. Every
// branch is a run, whatever the root, so blocks and operands stay in order. The largest child is first.
func tree(rank, size, root int) (parent int, own branch, children []branch) {
	b := branch{0, size, root}
	parent, own = NoRank, b
	for b.end-b.first > 1 {
		middle := (b.first + b.end + 1) / 2
		near, far := branch{b.first, middle, b.head}, branch{middle, b.end, middle}
		if b.head >= middle {
			near, far = branch{middle, b.end, b.head}, branch{b.first, middle, b.first}
		}
		if b = near; rank == near.head {
			children = append(children, far)
		} else if far.first <= rank && rank < far.end {
			if b = far; rank == far.head {
				parent, own = near.head, far
			}
		}
	}
	return parent, own, children
}

// Bcast copies root's data to every other rank's.
func Bcast[T any](c *Comm, data []T, root int) error {
	return begin[T](c, callBcast, root).bcast(data, root)
}

func (k *collective[T]) bcast(data []T, root int) error {
	if k.err != nil {
		return k.err
	}
	parent, _, children := tree(k.rank, k.Size(), root)
	k.take(data, parent)
	for _, child := range children {
		k.give(data, child.head)
	}
	return k.err
}

// Reduce combines the ranks' data, element by element, into root's result. Only root uses
// result, which must be as long as data and may be the same slice.
func Reduce[T any](c *Comm, data, result []T, op Op[T], root int) error {
	k := begin[T](c, callReduce, root)
	if k.err != nil || c.rank == root && !k.need("result", result, len(data)) {
		return k.err
	} else if op == nil {
		return errNoOp
	}
	parent, _, children := tree(c.rank, c.Size(), root)
	var theirs []T
	if len(children) > 0 {
		theirs = make([]T, len(data))
	}
	if c.rank == root {
		copy(result, data)
		data = result
	} else if len(children) > 0 {
		data = slices.Clone(data)
	}
	for _, child := range slices.Backward(children) {
		k.take(theirs, child.head)
		k.combine(op, data, theirs, child.head < c.rank)
	}
	k.give(data, parent)
	return k.err
}

var errNoOp = errors.New("mpi: the operation is nil")

// Gather puts the ranks' data, in order of rank, into root's all. Only root uses all, which
// must be Size times as long as data.
func Gather[T any](c *Comm, data, all []T, root int) error {
	k := begin[T](c, callGather, root)
	if k.err != nil || c.rank == root && !k.need("all", all, c.Size()*len(data)) {
		return k.err
	}
	parent, own, children := tree(c.rank, c.Size(), root)
	if c.rank != root && len(children) == 0 {
		k.give(data, parent)
		return k.err
	} else if c.rank != root {
		all = make([]T, (own.end-own.first)*len(data))
	}
	copy(all[(c.rank-own.first)*len(data):], data)
	for _, child := range slices.Backward(children) {
		k.take(of(child, own, all, len(data)), child.head)
	}
	k.give(all, parent)
	return k.err
}

// Scatter cuts root's all into Size blocks, and puts each into one rank's buf, in order of rank.
// Only root uses all, which must be Size times as long as buf.
func Scatter[T any](c *Comm, all, buf []T, root int) error {
	k := begin[T](c, callScatter, root)
	if k.err != nil || c.rank == root && !k.need("all", all, c.Size()*len(buf)) {
		return k.err
	}
	parent, own, children := tree(c.rank, c.Size(), root)
	if c.rank != root && len(children) == 0 {
		k.take(buf, parent)
		return k.err
	} else if c.rank != root {
		all = make([]T, (own.end-own.first)*len(buf))
		k.take(all, parent)
	}
	for _, child := range children {
		k.give(of(child, own, all, len(buf)), child.head)
	}
	if k.err == nil {
		copy(buf, all[(c.rank-own.first)*len(buf):])
	}
	return k.err
}
