// Matmul multiplies two matrices on an array of ranks, by SUMMA. Each rank holds one block of
// each matrix, and the blocks that it lacks are broadcast along its row and its column.
//
//	srcprun -n 6 matmul -size 200
//
// It prints two sums over the product, which are the same for any number of ranks.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/srcp/srcp/srcp/mpi"
	"github.com/srcp/srcp/srcp/topo"
)

func main() {
	size := flag.Uint("size", 120, "rows and columns of each matrix")
	flag.Parse()
	log.SetFlags(0)
	if err := run(int(*size)); err != nil {
		log.Fatal("matmul: ", err)
	}
}

func run(n int) error {
	t, err := topo.Init(context.Background(), "array:0x0", mpi.Config{})
	if err != nil {
		return err
	}
	myColumn, myRow := t.Axis(0), t.Axis(1)
	rows, columns := share(n, myColumn), share(n, myRow)
	a := block(rows, columns, func(i, j int) int64 { return int64((i+2*j)%7 - 2) })
	b := block(rows, columns, func(i, j int) int64 { return int64((3*i+j)%5 - 1) })
	c := block(rows, columns, func(int, int) int64 { return 0 })

	// The product is the sum, over k, of A's column k times B's row k.
	columnOfA, rowOfB := make([]int64, len(rows)), make([]int64, len(columns))
	for k := range n {
		owner, local := k%myRow.Size(), k/myRow.Size()
		if owner == myRow.Rank() {
			for i := range rows {
				columnOfA[i] = a[i][local]
			}
		}
		if err := mpi.Bcast(myRow, columnOfA, owner); err != nil {
			return err
		}
		owner, local = k%myColumn.Size(), k/myColumn.Size()
		if owner == myColumn.Rank() {
			copy(rowOfB, b[local])
		}
		if err := mpi.Bcast(myColumn, rowOfB, owner); err != nil {
			return err
		}
		for i := range rows {
			for j := range columns {
				c[i][j] += columnOfA[i] * rowOfB[j]
			}
		}
	}

	// Weighting each element by its position shows up one that is out of place.
	sums := make([]int64, 2)
	for i, row := range rows {
		for j, column := range columns {
			sums[0] += c[i][j]
			sums[1] += c[i][j] * int64(row*n+column)
		}
	}
	if err := mpi.Reduce(t.Comm(), sums, sums, mpi.Sum, 0); err != nil {
		return err
	}
	if t.Comm().Rank() == 0 {
		fmt.Printf("%dx%[1]d product: sum %d, weighted sum %d\n", n, sums[0], sums[1])
	}
	return t.Finalize()
}

// share deals n indices out to the ranks of an axis, like cards, and returns this rank's.
func share(n int, axis *mpi.Comm) (indices []int) {
	for i := axis.Rank(); i < n; i += axis.Size() {
		indices = append(indices, i)
	}
	return indices
}

// block returns the given rows and columns of a matrix.
func block(rows, columns []int, element func(i, j int) int64) [][]int64 {
	m := make([][]int64, len(rows))
	for i, row := range rows {
		for _, column := range columns {
			m[i] = append(m[i], element(row, column))
		}
	}
	return m
}
