//go:build linux

package main

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// histogramBits gives 128 buckets to each doubling, so an error is below 1%.
const histogramBits = 7

// histogram counts durations from any number of goroutines. Its size is fixed: a list
// would grow the heap, and so space out collections, most for the fastest contender.
type histogram [64 << histogramBits]atomic.Uint64

func (h *histogram) add(d time.Duration) {
	shift := max(0, bits.Len64(uint64(d))-histogramBits-1)
	h[shift<<histogramBits+int(d>>shift)].Add(1)
}

func (h *histogram) count() (total uint64) {
	for i := range h {
		total += h[i].Load()
	}
	return total
}

// percentile is the start of the bucket that holds the nearest rank.
func (h *histogram) percentile(p float64) time.Duration {
	rank := uint64(math.Ceil(p / 100 * float64(h.count())))
	bucket := 0
	for seen := h[0].Load(); seen < rank; seen += h[bucket].Load() {
		bucket++
	}
	shift := max(0, bucket>>histogramBits-1)
	return time.Duration(bucket-shift<<histogramBits) << shift
}
