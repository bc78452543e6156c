package topo_test

import (
	"context"
	"fmt"
	"log"

	"github.com/srcp/srcp/srcp/mpi"
	"github.com/srcp/srcp/srcp/topo"
)

// Each rank passes its number to the right. Run alone, it is its own neighbour.
func Example() {
	t, err := topo.Init(context.Background(), "ring:0", mpi.Config{})
	if err != nil {
		log.Fatal(err)
	}
	mine, theirs := []int{t.Comm().Rank()}, []int{-1}
	if _, err := topo.Shift(t, 0, +1, mine, theirs); err != nil {
		log.Fatal(err)
	}
	fmt.Println("rank", mine[0], "of", t.Layout(), "heard from", theirs[0])
	if err := t.Finalize(); err != nil {
		log.Fatal(err)
	}
	// Output: rank 0 of ring:1 heard from 0
}

func ExampleParse() {
	layout, err := topo.Parse("mesh:0x0", 6)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(layout, layout.Coords(3), layout.Neighbours(3))
	// Output: mesh:3x2 [1 1] [1 2 5]
}

func ExampleDims() {
	fmt.Println(topo.Dims(72, 0, 0))
	fmt.Println(topo.Dims(6, 0, 3, 0))
	// Output:
	// [9 8] <nil>
	// [2 3 1] <nil>
}
