package topo

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// Dims returns extents with each 0 filled in so that their product is size, as MPI_Dims_create
// does. The new extents never increase, and are as even as possible: the first is as small as
// it can be, then the second, and so on. Size is at most math.MaxInt32.
func Dims(size int, extents ...int) ([]int, error) {
	if size < 1 || size > math.MaxInt32 {
		return nil, fmt.Errorf("the number of ranks is %d: it must be from 1 to %d", size, math.MaxInt32)
	}
	rest, open := size, 0
	for _, extent := range extents {
		switch {
		case extent < 0:
			return nil, fmt.Errorf("an extent is %d: it must be positive, or 0 to be filled in", extent)
		case extent == 0:
			open++
		case rest%extent != 0:
			return nil, fmt.Errorf("%d ranks do not fill a grid of %s: the extents that are not 0 must divide their number", size, joinExtents(extents))
		default:
			rest /= extent
		}
	}
	if open == 0 && rest != 1 {
		return nil, fmt.Errorf("%d ranks do not fit a grid of %s: change one, or write 0 for an extent to be filled in", size, joinExtents(extents))
	}
	f := factoriser{divisors: divisors(rest), known: map[[2]int]int{}}
	dims := slices.Clone(extents)
	for axis, extent := range dims {
		if extent == 0 {
			dims[axis] = f.largest(rest, open)
			rest, open = rest/dims[axis], open-1
		}
	}
	return dims, nil
}

// A factoriser searches the factorisations of one number and of its divisors. Dealing out
// primes would be quicker, but makes 12x6 of 72.
type factoriser struct {
	divisors []int
	known    map[[2]int]int
}

// largest returns the least that the largest of count factors of n can be.
func (f *factoriser) largest(n, count int) int {
	// Any further factors are 1.
	if count = min(count, bits.Len(uint(n))); count == 1 {
		return n
	}
	key := [2]int{n, count}
	if f.known[key] == 0 {
		root := int(math.Pow(float64(n), 1/float64(count)))
		first, _ := slices.BinarySearch(f.divisors, max(root, 2))
		for _, d := range f.divisors[first:] {
			if n%d == 0 && f.largest(n/d, count-1) <= d {
				f.known[key] = d
				break
			}
		}
	}
	return f.known[key]
}

func divisors(n int) (all []int) {
	for d := 1; d <= n/d; d++ {
		if n%d == 0 {
			all = append(all, d, n/d)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}
