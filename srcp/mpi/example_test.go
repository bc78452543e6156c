package mpi_test

import (
	"context"
	"fmt"
	"log"

	"github.com/srcp/srcp/srcp/mpi"
)

// Each rank integrates a share of 4/(1+x²). Run it alone, or with "srcprun -n 4".
func Example() {
	world, err := mpi.Init(context.Background(), mpi.Config{})
	if err != nil {
		log.Fatal(err)
	}
	const steps = 1_000_000
	pi := []float64{0}
	for i := world.Rank(); i < steps; i += world.Size() {
		x := (float64(i) + 0.5) / steps
		pi[0] += 4 / (1 + x*x) / steps
	}
	if err := mpi.Allreduce(world, pi, pi, mpi.Sum); err != nil {
		log.Fatal(err)
	}
	if world.Rank() == 0 {
		fmt.Printf("%.6f\n", pi[0])
	}
	if err := world.Finalize(); err != nil {
		log.Fatal(err)
	}
	// Output: 3.141593
}

func ExamplePack() {
	packed, _ := mpi.Pack(nil, []byte("mass"))
	packed, _ = mpi.Pack(packed, []float64{1.5, 2.5})

	name, rest, _ := mpi.Unpack[byte](packed)
	values, _, _ := mpi.Unpack[float64](rest)
	fmt.Println(string(name), values)
	// Output: mass [1.5 2.5]
}

// Each rank has a word of its own length. They exchange the lengths first, and then the letters.
func ExampleAllgatherv() {
	world, err := mpi.Init(context.Background(), mpi.Config{})
	if err != nil {
		log.Fatal(err)
	}
	word, counts := fmt.Appendf(nil, "<rank %d>", world.Rank()), make([]int, world.Size())
	if err := mpi.Allgather(world, []int{len(word)}, counts); err != nil {
		log.Fatal(err)
	}
	total := 0
	for _, count := range counts {
		total += count
	}
	text := make([]byte, total)
	if err := mpi.Allgatherv(world, word, text, counts); err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(text))
	if err := world.Finalize(); err != nil {
		log.Fatal(err)
	}
	// Output: <rank 0>
}
