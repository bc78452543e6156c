package topo

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/srcp/srcp/srcp/mpi"
)

var errNoTopology = errors.New("the Topology is nil: get one from Init or New")

// Shift sends data to the rank displacement steps along an axis, and receives into buf from the
// rank as far the other way. If that is past an edge, buf is untouched and the Status's Source
// is mpi.NoRank. All ranks along the axis must call it with the same displacement, one call at
// a time. data and buf must not overlap.
func Shift[T any](t *Topology, axis, displacement int, data, buf []T) (mpi.Status, error) {
	if t == nil {
		return mpi.Status{}, errNoTopology
	}
	if err := t.checkAxis(axis); err != nil {
		return mpi.Status{}, err
	}
	source, destination := t.layout.Shift(t.comm.Rank(), axis, displacement)
	return mpi.Sendrecv(t.private, data, destination, forShift.tag(axis), buf, source, forShift.tag(axis))
}

// Exchange sends data[i] on the ith of t.Channels, and returns what arrived on each, in new
// slices. Lengths may differ. A channel that leads off an edge gives nil. All ranks must call
// it, one call at a time. Its messages never meet those of Send or Shift.
func Exchange[T any](t *Topology, data [][]T) ([][]T, error) {
	if t == nil {
		return nil, errNoTopology
	}
	if len(data) != len(t.channels) {
		return nil, fmt.Errorf("rank %d has %d channels, but Exchange was given %d slices: give one for each", t.comm.Rank(), len(t.channels), len(data))
	}
	// Elements that cannot be sent must be refused before waiting for a neighbour's.
	if _, err := mpi.Pack[T](nil, nil); err != nil {
		return nil, err
	}
	var requests []*mpi.Request
	for i, c := range t.channels {
		requests = append(requests, mpi.Isend(c.comm, data[i], c.rank, forExchange.tag(c.out)))
	}
	var failure error
	received := make([][]T, len(data))
	for i, c := range t.channels {
		if c.rank == mpi.NoRank {
			continue
		}
		status, err := c.comm.Probe(c.rank, forExchange.tag(c.in))
		if err != nil {
			// The other neighbours' sends still wait for their receives.
			failure = cmp.Or(failure, err)
			continue
		}
		received[i] = make([]T, status.Count)
		requests = append(requests, mpi.Irecv(c.comm, received[i], c.rank, status.Tag))
	}
	if err := cmp.Or(failure, mpi.WaitAll(requests...)); err != nil {
		return nil, err
	}
	return received, nil
}
