// Package mpi is message passing for parallel programs, with MPI's semantics, over SRCP.
// A program needs no addresses, and no cgo:
//
//	world, err := mpi.Init(ctx, mpi.Config{})
//	err = mpi.Allreduce(world, mine, total, mpi.Sum)
//	err = world.Finalize()
//
// The same binary runs alone, and under srcprun, mpirun, Slurm or Kubernetes. Package topo
// adds neighbours.
//
// # Messages
//
// A message is a slice of integers, floats, complex numbers or bools, or of arrays and
// structs of those, and may have any size. A receive takes the earliest message that fits
// its communicator, source and tag, so one sender's messages never overtake each other.
//
// A send may wait until its receive has started. That keeps the memory for unexpected
// messages bounded. So two ranks must not both Send and then Recv: use Sendrecv or Isend.
//
// # Collectives
//
// All ranks of a communicator must call its collectives in the same order, one at a time,
// with the same root and as many elements. Ranks that are found to disagree end the job.
// Ibarrier, Ibcast and Iallreduce take their place in that order, and return at once.
//
// # Failures
//
// When a rank dies or aborts, the job is over: every call on every rank, blocked or later,
// returns a *RankError that names it.
//
// When every rank has waited for some seconds with nothing in flight, rank 0 logs who waits for
// whom. If collectives wait for each other, the job ends with ErrMismatch. Any other goes on,
// since another goroutine may yet send or receive.
//
// All calls are safe for concurrent use.
package mpi
