package mpi

import (
	"errors"
	"fmt"
)

// The causes of errors, for errors.Is.
var (
	// ErrTruncated means that a message had more elements than the receive had room for.
	ErrTruncated = errors.New("message too long")
	// ErrType means that elements are not of the type expected, or of one that can be sent.
	ErrType = errors.New("wrong element type")
	// ErrMismatch means that ranks disagree about a collective call.
	ErrMismatch = errors.New("mismatched collective")
	// ErrFinalized means that this rank has called Finalize or, in a RankError, that
	// another has, and will take no further part.
	ErrFinalized = errors.New("has called Finalize")
	// ErrDied means that a rank has exited without Finalize, or cannot be reached.
	ErrDied = errors.New("has died")
	// ErrAborted means that a rank has ended the job.
	ErrAborted = errors.New("has aborted the job")
)

// RankError is a failure that is due to one rank.
type RankError struct {
	// Rank is its number in the communicator from Init.
	Rank int
	// Err is ErrDied, ErrAborted or ErrFinalized.
	Err error
	// Detail explains it to people. It may be empty.
	Detail string
}

// Error names the rank, and says what became of it.
func (e *RankError) Error() string {
	if e.Detail == "" {
		return fmt.Sprintf("mpi: rank %d %v", e.Rank, e.Err)
	}
	return fmt.Sprintf("mpi: rank %d %v: %s", e.Rank, e.Err, e.Detail)
}

// Unwrap returns the cause.
func (e *RankError) Unwrap() error { return e.Err }

// mismatchError is an abort that also matches ErrMismatch.
type mismatchError struct{ *RankError }

func (e mismatchError) Unwrap() []error { return []error{e.RankError, ErrMismatch} }

var (
	// errDisagreement tells fail to end the job with a mismatchError.
	errDisagreement = errors.New("has found a mismatch")

	errFinalized = fmt.Errorf("mpi: this rank %w", ErrFinalized)
	errNoComm    = errors.New("mpi: the communicator did not come from Init, Dup, or Split with a colour")
	errNoRequest = errors.New("mpi: the request did not come from a call such as Isend or Irecv")
)
