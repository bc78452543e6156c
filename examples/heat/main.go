// Heat spreads heat through a square plate whose north side is held at 100 degrees, and the
// others at 0. Each rank of a mesh holds one tile, and swaps its rim with its neighbours.
//
//	srcprun -n 4 heat -size 100 -steps 500
//
// It prints the mean and the highest temperature, whatever the number of ranks.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/srcp/srcp/srcp/mpi"
	"github.com/srcp/srcp/srcp/topo"
)

// The sides of a tile, in the order of a mesh's channels.
const (
	north = iota
	south
	west
	east
)

func main() {
	size := flag.Uint("size", 64, "cells along each side of the plate")
	steps := flag.Uint("steps", 200, "steps of time")
	flag.Parse()
	log.SetFlags(0)
	if err := run(int(*size), int(*steps)); err != nil {
		log.Fatal("heat: ", err)
	}
}

func run(n, steps int) error {
	if n < 1 {
		return fmt.Errorf("-size is %d: it must be at least 1", n)
	}
	t, err := topo.Init(context.Background(), "mesh:0x0", mpi.Config{})
	if err != nil {
		return err
	}
	height, width := share(n, t.Axis(0)), share(n, t.Axis(1))
	tile, next := newTile(height, width), newTile(height, width)
	if t.Coords()[0] == 0 {
		for j := range tile[0] {
			tile[0][j], next[0][j] = 100, 100
		}
	}

	for range steps {
		if err := swapRims(t, tile, height, width); err != nil {
			return err
		}
		for i := 1; i <= height; i++ {
			for j := 1; j <= width; j++ {
				next[i][j] = (tile[i-1][j] + tile[i+1][j] + tile[i][j-1] + tile[i][j+1]) / 4
			}
		}
		tile, next = next, tile
	}

	total, highest := []float64{0}, []float64{0}
	for _, row := range tile[1 : height+1] {
		for _, cell := range row[1 : width+1] {
			total[0], highest[0] = total[0]+cell, max(highest[0], cell)
		}
	}
	if err := mpi.Reduce(t.Comm(), total, total, mpi.Sum, 0); err != nil {
		return err
	}
	if err := mpi.Reduce(t.Comm(), highest, highest, mpi.Max, 0); err != nil {
		return err
	}
	if t.Comm().Rank() == 0 {
		fmt.Printf("after %d steps: mean %.6f, highest %.6f\n", steps, total[0]/float64(n*n), highest[0])
	}
	return t.Finalize()
}

// share returns how many of n cells along an axis are this rank's. If there are too few to go
// round, the last ranks have none, and their cold halos stand for the side of the plate.
func share(n int, axis *mpi.Comm) int { return (n + axis.Size() - 1 - axis.Rank()) / axis.Size() }

// newTile leaves room for a halo: one cell all round, for the neighbours' rims.
func newTile(height, width int) [][]float64 {
	tile := make([][]float64, height+2)
	for i := range tile {
		tile[i] = make([]float64, width+2)
	}
	return tile
}

// swapRims fills the halo. Nothing arrives from beyond the plate, so there it stays as it was.
func swapRims(t *topo.Topology, tile [][]float64, height, width int) error {
	rims := make([][]float64, 4)
	if height > 0 && width > 0 {
		rims[north], rims[south] = tile[1], tile[height]
		for _, row := range tile {
			rims[west], rims[east] = append(rims[west], row[1]), append(rims[east], row[width])
		}
	}
	halo, err := topo.Exchange(t, rims)
	if err != nil {
		return err
	}
	copy(tile[0], halo[north])
	copy(tile[height+1], halo[south])
	for i, cell := range halo[west] {
		tile[i][0] = cell
	}
	for i, cell := range halo[east] {
		tile[i][width+1] = cell
	}
	return nil
}
