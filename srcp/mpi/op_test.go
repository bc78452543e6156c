package mpi_test

import (
	"errors"
	"testing"

	"github.com/srcp/srcp/srcp/mpi"
)

// internal/test/conformance checks the arithmetic ones against Open MPI.
func TestLogicalOps(t *testing.T) {
	reduce := func(c *mpi.Comm) error {
		mine, all, some := []bool{true, c.Rank() == 0, false}, make([]bool, 3), make([]bool, 3)
		return errors.Join(mpi.Allreduce(c, mine, all, mpi.And), same("And", all, []bool{true, false, false}),
			mpi.Allreduce(c, mine, some, mpi.Or), same("Or", some, []bool{true, true, false}))
	}
	pair(t, reduce, reduce)
}
