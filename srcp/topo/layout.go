package topo

import (
	"slices"
	"strconv"

	"github.com/srcp/srcp/srcp/mpi"
)

// Layout says where each rank is and who its neighbours are. It needs no running job, never
// changes, and is safe for concurrent use. The slices that it returns belong to the caller.
type Layout struct {
	spec notation
	size int
	// strides has, for each axis of a grid, the difference in rank that one step makes.
	strides []int
	// names is nil where nodes are numbers.
	names []string
	// edges has the neighbours of each rank of a graph.
	edges [][]int
}

func newGrid(spec notation) *Layout {
	l := &Layout{spec: spec, size: 1, strides: make([]int, len(spec.extents))}
	for axis, extent := range slices.Backward(spec.extents) {
		l.strides[axis] = l.size
		l.size *= extent
	}
	return l
}

// Size returns the number of ranks.
func (l *Layout) Size() int { return l.size }

// String returns a spec that Parse accepts in any directory: with every extent filled in, or
// with the absolute path of the file.
func (l *Layout) String() string { return l.spec.String() }

// Dims returns the extent of each axis. A graph has none.
func (l *Layout) Dims() []int { return slices.Clone(l.spec.extents) }

// Coords returns a rank's coordinates, or nil in a graph or if there is no such rank.
func (l *Layout) Coords(rank int) (coords []int) {
	if l.has(rank) {
		for axis := range l.strides {
			coords = append(coords, l.coord(rank, axis))
		}
	}
	return coords
}

// Rank returns the rank at coords, which wrap round in a torus or a ring. If there is none,
// or there is not one coordinate for each axis, it returns mpi.NoRank.
func (l *Layout) Rank(coords ...int) int {
	if len(coords) == 0 || len(coords) != len(l.strides) {
		return mpi.NoRank
	}
	rank := 0
	for axis, coord := range coords {
		if rank = l.move(rank, axis, coord); rank == mpi.NoRank {
			break
		}
	}
	return rank
}

// Shift returns the ranks that lie displacement steps before and after rank along an axis,
// as MPI_Cart_shift does. Past an edge, or if there is no such rank or axis, they are mpi.NoRank.
func (l *Layout) Shift(rank, axis, displacement int) (source, destination int) {
	if !l.has(rank) || !l.hasAxis(axis) {
		return mpi.NoRank, mpi.NoRank
	}
	steps := l.shorten(axis, displacement)
	return l.move(rank, axis, -steps), l.move(rank, axis, steps)
}

// Neighbours returns the other ranks to which rank has a channel, each once, in ascending order.
func (l *Layout) Neighbours(rank int) (neighbours []int) {
	if !l.has(rank) {
		return nil
	}
	if l.spec.kind == graph {
		return slices.Clone(l.edges[rank])
	}
	for axis := range l.strides {
		for _, step := range l.steps(rank, axis) {
			if other := l.move(rank, axis, step); other != rank && other != mpi.NoRank {
				neighbours = append(neighbours, other)
			}
		}
	}
	slices.Sort(neighbours)
	return slices.Compact(neighbours)
}

// Name returns a rank's name in the graph file, or else its number. If there is no such
// rank, it returns "".
func (l *Layout) Name(rank int) string {
	switch {
	case !l.has(rank):
		return ""
	case l.names == nil:
		return strconv.Itoa(rank)
	}
	return l.names[rank]
}

// Lookup returns the rank that has a Name, or mpi.NoRank and false.
func (l *Layout) Lookup(name string) (rank int, found bool) {
	for rank := range l.size {
		if l.Name(rank) == name {
			return rank, true
		}
	}
	return mpi.NoRank, false
}

func (l *Layout) has(rank int) bool     { return 0 <= rank && rank < l.size }
func (l *Layout) hasAxis(axis int) bool { return 0 <= axis && axis < len(l.strides) }
func (l *Layout) periodic() bool        { return l.spec.kind.plain() == torus }

func (l *Layout) coord(rank, axis int) int { return rank / l.strides[axis] % l.spec.extents[axis] }

// shorten returns as many steps as lead to the same place, but too few to overflow.
func (l *Layout) shorten(axis, steps int) int {
	extent := l.spec.extents[axis]
	if l.periodic() {
		return steps % extent
	}
	return max(-extent, min(steps, extent))
}

func (l *Layout) move(rank, axis, steps int) int {
	extent, from := l.spec.extents[axis], l.coord(rank, axis)
	to := from + l.shorten(axis, steps)
	if l.periodic() {
		to = (to + extent) % extent
	}
	if to < 0 || to >= extent {
		return mpi.NoRank
	}
	return rank + (to-from)*l.strides[axis]
}

// steps returns how far each of a rank's channels along an axis reaches, in ascending order.
func (l *Layout) steps(rank, axis int) (steps []int) {
	if l.spec.kind != array {
		return []int{-1, +1}
	}
	from := l.coord(rank, axis)
	for to := range l.spec.extents[axis] {
		if to != from {
			steps = append(steps, to-from)
		}
	}
	return steps
}
