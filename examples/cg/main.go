// Cg solves a sparse system of equations, A·x = b, by conjugate gradients. Each rank holds some
// rows of A. They refer to unknowns far and near, so every step shares a vector with Allgatherv.
//
//	srcprun -n 4 cg -size 100000
//
// It prints the steps taken and the mean and highest of x, whatever the number of ranks.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/srcp/srcp/srcp/mpi"
)

// tolerance is how small the residual must become, relative to b.
const tolerance = 1e-10

func main() {
	size := flag.Uint("size", 1000, "unknowns")
	repeats := flag.Uint("repeats", 0, "solve it this many more times, and print the mean time")
	flag.Parse()
	log.SetFlags(0)
	if err := run(int(*size), int(*repeats)); err != nil {
		log.Fatal("cg: ", err)
	}
}

func run(n, repeats int) error {
	if n < 1 {
		return fmt.Errorf("-size is %d: it must be at least 1", n)
	}
	world, err := mpi.Init(context.Background(), mpi.Config{})
	if err != nil {
		return err
	}
	s := newSystem(world, n)
	steps, err := s.solve()
	start := time.Now()
	for i := 0; i < repeats && err == nil; i++ {
		steps, err = s.solve()
	}
	took := time.Since(start)
	if err != nil {
		return err
	}
	all := make([]float64, n)
	if err := mpi.Gatherv(world, s.x, all, s.counts, 0); err != nil {
		return err
	}
	if world.Rank() == 0 {
		total := 0.0
		for _, value := range all {
			total += value
		}
		fmt.Printf("after %d steps: mean %.6f, highest %.6f\n", steps, total/float64(n), slices.Max(all))
		if repeats > 0 {
			fmt.Printf("%.3f µs each\n", took.Seconds()*1e6/float64(repeats))
		}
	}
	return world.Finalize()
}

// row is one equation: diagonal times its own unknown, less four others, equals b.
type row struct {
	diagonal, b float64
	others      [4]int32
}

// system is a rank's share of the equations. counts says how many each rank has.
type system struct {
	world  *mpi.Comm
	counts []int
	rows   []row
	// These have an element for each row. direction is this rank's part of wholeDirection.
	x, residual, product, direction []float64
	wholeDirection                  []float64
	total                           [1]float64
}

// newSystem makes a matrix that is symmetric and, with its large diagonal, positive definite.
func newSystem(world *mpi.Comm, n int) *system {
	firstOf := func(rank int) int { return rank*(n/world.Size()) + min(rank, n%world.Size()) }
	first, end := firstOf(world.Rank()), firstOf(world.Rank()+1)
	vector := func() []float64 { return make([]float64, end-first) }
	s := &system{world: world, x: vector(), residual: vector(), product: vector(), wholeDirection: make([]float64, n)}
	s.direction = s.wholeDirection[first:end]
	for rank := range world.Size() {
		s.counts = append(s.counts, firstOf(rank+1)-firstOf(rank))
	}
	for i := first; i < end; i++ {
		at := func(offset int) int32 { return int32((i + offset + n) % n) }
		s.rows = append(s.rows, row{4.25 + float64(i%7)/8, float64(1 + i%11), [4]int32{at(-1), at(1), at(-n / 3), at(n / 3)}})
	}
	return s
}

// solve leaves the solution in x.
func (s *system) solve() (steps int, err error) {
	square := 0.0
	for i, r := range s.rows {
		s.x[i], s.residual[i], s.direction[i] = 0, r.b, r.b
		square += r.b * r.b
	}
	if square, err = s.sum(square); err != nil {
		return 0, err
	}
	for goal := square * tolerance * tolerance; square > goal; steps++ {
		if err := mpi.Allgatherv(s.world, s.direction, s.wholeDirection, s.counts); err != nil {
			return 0, err
		}
		curvature, err := s.sum(s.multiply())
		if err != nil {
			return 0, err
		}
		next, err := s.sum(s.advance(square / curvature))
		if err != nil {
			return 0, err
		}
		s.turn(next / square)
		square = next
	}
	return steps, nil
}

// multiply sets product to A times the direction, and returns this rank's part of direction·product.
func (s *system) multiply() (dot float64) {
	rows, whole := s.rows, s.wholeDirection
	direction, product := s.direction[:len(rows)], s.product[:len(rows)]
	for i := range rows {
		r := &rows[i]
		p := r.diagonal*direction[i] - whole[r.others[0]] - whole[r.others[1]] - whole[r.others[2]] - whole[r.others[3]]
		product[i], dot = p, dot+direction[i]*p
	}
	return dot
}

// advance moves x along the direction, and returns this rank's part of residual·residual.
func (s *system) advance(length float64) (dot float64) {
	x := s.x
	residual, direction, product := s.residual[:len(x)], s.direction[:len(x)], s.product[:len(x)]
	for i := range x {
		x[i] += length * direction[i]
		r := residual[i] - length*product[i]
		residual[i], dot = r, dot+r*r
	}
	return dot
}

// turn makes the next direction from the residual and a share of the last one.
func (s *system) turn(kept float64) {
	direction := s.direction[:len(s.residual)]
	for i, r := range s.residual {
		direction[i] = r + kept*direction[i]
	}
}

// sum gives every rank the same bits, so all stop at the same step.
func (s *system) sum(part float64) (float64, error) {
	s.total[0] = part
	err := mpi.Allreduce(s.world, s.total[:], s.total[:], mpi.Sum)
	return s.total[0], err
}
