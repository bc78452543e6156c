//go:build linux

package conformance

import (
	"slices"
	"strconv"
	"strings"

	"github.com/srcp/srcp/srcp/mpi"
	"github.com/srcp/srcp/srcp/topo"
)

const mostAxes, mostGridAxes = 4, 3

// grids covers every mesh and torus that the ranks fill.
func (t *transcript) grids(world *mpi.Comm) error {
	for axes := 1; axes <= mostGridAxes; axes++ {
		for _, extents := range lists(axes, 1, world.Size()) {
			if product(extents) != world.Size() {
				continue
			}
			for _, kind := range []string{"mesh:", "torus:"} {
				if err := t.grid(kind+crossed(extents), axes, world.Rank()); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (t *transcript) grid(spec string, axes, rank int) error {
	layout, err := topo.Parse(spec, 0)
	if err != nil {
		return err
	}
	t.add("Coords %s: %s", spec, crossed(layout.Coords(rank)))
	for axis := range axes {
		for by := -2; by <= 2; by++ {
			source, destination := layout.Shift(rank, axis, by)
			t.add("Shift %s along %d by %d: %s %s", spec, axis, by, rankName(source), rankName(destination))
		}
	}
	return nil
}

// dims tries every mixture of negative, free and fixed extents.
func (t *transcript) dims(size int) {
	for axes := 1; axes <= mostAxes; axes++ {
		largest := mostRanks
		if axes > 2 {
			largest = 4
		}
		for _, extents := range lists(axes, -1, largest) {
			answer := "refused"
			if filled, err := topo.Dims(size, extents...); err == nil {
				answer = crossed(filled)
			}
			t.add("Dims %s: %s", crossed(extents), answer)
		}
	}
}

// lists returns every list of n numbers from least to most, the last changing fastest.
func lists(n, least, most int) (all [][]int) {
	if n == 0 {
		return [][]int{nil}
	}
	for _, head := range lists(n-1, least, most) {
		for last := least; last <= most; last++ {
			all = append(all, append(slices.Clone(head), last))
		}
	}
	return all
}

func product(list []int) int {
	p := 1
	for _, n := range list {
		p *= n
	}
	return p
}

func crossed(list []int) string {
	words := make([]string, len(list))
	for i, n := range list {
		words[i] = strconv.Itoa(n)
	}
	return strings.Join(words, "x")
}

func rankName(rank int) string {
	if rank == mpi.NoRank {
		return "none"
	}
	return strconv.Itoa(rank)
}
