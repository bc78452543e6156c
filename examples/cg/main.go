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
	x, steps, err := s.solve()
	start := time.Now()
	for i := 0; i < repeats && err == nil; i++ {
		x, steps, err = s.solve()
	}
	took := time.Since(start)
	if err != nil {
		return err
	}
	all := make([]float64, n)
	if err := mpi.Gatherv(world, x, all, s.counts, 0); err != nil {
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

// system is a rank's rows, which start at first. counts says how many each rank has.
type system struct {
	world    *mpi.Comm
	n, first int
	counts   []int
	rows     []row
}

// newSystem makes a matrix that is symmetric and, with its large diagonal, positive definite.
func newSystem(world *mpi.Comm, n int) *system {
	firstOf := func(rank int) int { return rank*(n/world.Size()) + min(rank, n%world.Size()) }
	s := &system{world: world, n: n, first: firstOf(world.Rank())}
	for rank := range world.Size() {
		s.counts = append(s.counts, firstOf(rank+1)-firstOf(rank))
	}
	for i := s.first; i < firstOf(world.Rank()+1); i++ {
		at := func(offset int) int32 { return int32((i + offset + n) % n) }
		s.rows = append(s.rows, row{4.25 + float64(i%7)/8, float64(1 + i%11), [4]int32{at(-1), at(1), at(-n / 3), at(n / 3)}})
	}
	return s
}

// solve returns this rank's part of x.
func (s *system) solve() (x []float64, steps int, err error) {
	rows, direction := s.rows, make([]float64, s.n)
	x, residual, product := make([]float64, len(rows)), make([]float64, len(rows)), make([]float64, len(rows))
	mine := direction[s.first:][:len(rows)]
	for i := range rows {
		residual[i], mine[i] = rows[i].b, rows[i].b
	}
	square, err := s.dot(residual, residual)
	if err != nil {
		return nil, 0, err
	}
	for goal := square * tolerance * tolerance; square > goal; steps++ {
		if err := mpi.Allgatherv(s.world, mine, direction, s.counts); err != nil {
			return nil, 0, err
		}
		multiply(rows, direction, mine, product)
		curvature, err := s.dot(mine, product)
		if err != nil {
			return nil, 0, err
		}
		advance(x, residual, mine, product, square/curvature)
		next, err := s.dot(residual, residual)
		if err != nil {
			return nil, 0, err
		}
		turn(mine, residual, next/square)
		square = next
	}
	return x, steps, nil
}

// multiply puts rows times vector in product. mine is the part of vector on their diagonal.
func multiply(rows []row, vector, mine, product []float64) {
	for i := range rows {
		r := &rows[i]
		product[i] = r.diagonal*mine[i] - vector[r.others[0]] - vector[r.others[1]] - vector[r.others[2]] - vector[r.others[3]]
	}
}

func advance(x, residual, direction, product []float64, length float64) {
	for i := range x {
		x[i] += length * direction[i]
		residual[i] -= length * product[i]
	}
}

func turn(direction, residual []float64, kept float64) {
	for i := range direction {
		direction[i] = residual[i] + kept*direction[i]
	}
}

// dot gives every rank the same bits, so all stop at the same step.
func (s *system) dot(a, b []float64) (float64, error) {
	sum := 0.0
	for i := range a {
		sum += a[i] * b[i]
	}
	total := []float64{sum}
	err := mpi.Allreduce(s.world, total, total, mpi.Sum)
	return total[0], err
}
