package mpi

import "cmp"

// Op combines two elements in a reduction. It must be associative, but need not be commutative:
// a always comes from lower ranks than b. With as many ranks, the same data gives the same bits.
type Op[T any] func(a, b T) T

// combine folds theirs into ours.
func (op Op[T]) combine(ours, theirs []T, theirsFirst bool) {
	first, second := ours, theirs[:len(ours)]
	if theirsFirst {
		first, second = second, first
	}
	for i := range ours {
		ours[i] = op(first[i], second[i])
	}
}

// Number is any integer, float or complex type.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Sum is an Op.
func Sum[T Number](a, b T) T { return a + b }

// Product is an Op.
func Product[T Number](a, b T) T { return a * b }

// Min is an Op. Any NaN makes the result NaN.
func Min[T cmp.Ordered](a, b T) T { return min(a, b) }

// Max is an Op. Any NaN makes the result NaN.
func Max[T cmp.Ordered](a, b T) T { return max(a, b) }

// And is an Op.
func And(a, b bool) bool { return a && b }

// Or is an Op.
func Or(a, b bool) bool { return a || b }
