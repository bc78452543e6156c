// Samplesort sorts random keys that are spread over the ranks. Samples of the keys give each rank
// a range of values, and one Alltoallv takes every key to the rank that has its range.
//
//	srcprun -n 4 samplesort -size 1000000
//
// It prints two sums over the sorted keys, which are the same for any number of ranks.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"slices"
	"time"

	"github.com/srcp/srcp/srcp/mpi"
)

func main() {
	size := flag.Uint("size", 10_000, "keys in all")
	repeats := flag.Uint("repeats", 0, "sort this many further sets of keys, and print the mean time")
	flag.Parse()
	log.SetFlags(0)
	if err := run(int(*size), int(*repeats)); err != nil {
		log.Fatal("samplesort: ", err)
	}
}

func run(n, repeats int) error {
	world, err := mpi.Init(context.Background(), mpi.Config{})
	if err != nil {
		return err
	}
	keys := make([]uint32, (n+world.Size()-1-world.Rank())/world.Size())
	var sorted []uint32
	var start time.Time
	sums := make([]uint64, 2)
	for set := range 1 + repeats {
		for i := range keys {
			keys[i] = keyAt(set*n + i*world.Size() + world.Rank())
		}
		if sorted, err = sampleSort(world, keys, sorted); err != nil {
			return err
		}
		// Weighting each key by its position shows up one that is out of place.
		position := []int{0}
		if err := mpi.Exscan(world, []int{len(sorted)}, position, mpi.Sum); err != nil {
			return err
		}
		for i, key := range sorted {
			sums[0] += uint64(key)
			sums[1] += uint64(key) * uint64(position[0]+i)
		}
		if set == 0 {
			start = time.Now()
		}
	}
	if err := mpi.Reduce(world, sums, sums, mpi.Sum, 0); err != nil {
		return err
	}
	if took := time.Since(start); world.Rank() == 0 {
		fmt.Printf("%d keys: sum %d, weighted sum %d\n", n, sums[0], sums[1])
		if repeats > 0 {
			fmt.Printf("%.3f µs each\n", took.Seconds()*1e6/float64(repeats))
		}
	}
	return world.Finalize()
}

// sampleSort returns this rank's run of all the keys in order, in buf if that has room.
func sampleSort(world *mpi.Comm, keys, buf []uint32) ([]uint32, error) {
	ranks := world.Size()
	slices.Sort(keys)

	// Each rank offers evenly spaced samples. Every ranks-th of them all starts a range.
	mine, samples := slices.Repeat([]uint32{math.MaxUint32}, ranks), make([]uint32, ranks*ranks)
	for i := 0; i < ranks && len(keys) > 0; i++ {
		mine[i] = keys[i*len(keys)/ranks]
	}
	if err := mpi.Allgather(world, mine, samples); err != nil {
		return nil, err
	}
	slices.Sort(samples)

	sendCounts, recvCounts, rest := make([]int, ranks), make([]int, ranks), keys
	for rank := range ranks - 1 {
		sendCounts[rank], _ = slices.BinarySearch(rest, samples[(rank+1)*ranks])
		rest = rest[sendCounts[rank]:]
	}
	sendCounts[ranks-1] = len(rest)
	if err := mpi.Alltoall(world, sendCounts, recvCounts); err != nil {
		return nil, err
	}
	total := 0
	for _, count := range recvCounts {
		total += count
	}
	buf = slices.Grow(buf[:0], total)[:total]
	if err := mpi.Alltoallv(world, keys, sendCounts, buf, recvCounts); err != nil {
		return nil, err
	}
	slices.Sort(buf)
	return buf, nil
}

// keyAt scrambles an index, so that the keys do not depend on who makes them.
func keyAt(index int) uint32 {
	mixed := uint32(index+1) * 2654435761
	return (mixed ^ mixed>>15) * 2246822519
}
