//go:build linux

package conformance

import "testing"

// inputs makes a rank's n elements, as the oracle's prepare does.
func inputs[T element](rank, n int, from func(mixed uint32) T) []T {
	values := make([]T, n)
	for i := range values {
		mixed := uint32(rank*65537+i+1) * 2654435761
		values[i] = from((mixed ^ mixed>>15) * 2246822519)
	}
	return values
}

// small is odd and within ±41, so that a product of nine is neither zero nor rounded.
func small(mixed uint32) int64 { return int64(mixed>>8)%42*2 - 41 }

func integers(rank, n int) []int64 { return inputs(rank, n, small) }

func quarters(rank, n int) []float64 {
	return inputs(rank, n, func(mixed uint32) float64 { return float64(small(mixed)) / 4 })
}

// affineMaps are x ↦ factor·x + offset modulo 2¹⁶, with the offset above the factor. They
// seldom repeat, so they also show where an element came from.
func affineMaps(rank, n int) []int64 {
	return inputs(rank, n, func(mixed uint32) int64 { return int64(mixed | 1) })
}

// compose is the map a after the map b.
func compose(a, b int64) int64 {
	const mask = 0xffff
	factor := a & mask
	return factor*(b&mask)&mask | (factor*(b>>16)+a>>16)&mask<<16
}

func TestCompositionShowsTheOrderOfRanks(t *testing.T) {
	for rank := range mostRanks - 1 {
		if a, b := affineMaps(rank, 1)[0], affineMaps(rank+1, 1)[0]; compose(a, b) == compose(b, a) {
			t.Errorf("the inputs of ranks %d and %d commute", rank, rank+1)
		}
	}
}
