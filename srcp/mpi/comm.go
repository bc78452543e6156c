package mpi

import (
	"cmp"
	"slices"
	"sync"

	"github.com/srcp/srcp/srcp"
)

// Comm is a communicator: a numbered group of ranks, whose messages meet no other
// communicator's. It holds nothing that needs freeing.
type Comm struct {
	job  *job
	rank int
	// members holds each rank's number in the job.
	members []int
	// space is for the program's messages, and the next one for collectives.
	space space

	// schedules is the non-blocking collectives under way, in order. It needs the job's lock.
	schedules []*schedule

	planned sync.Once
	meeting meeting
}

func (c *Comm) valid() bool { return c != nil && c.job != nil }

func (c *Comm) peer(rank int) *peer { return &c.job.peers[c.members[rank]] }

// Rank returns this process's number in the communicator, from 0. For nil it is NoRank.
func (c *Comm) Rank() int {
	if !c.valid() {
		return NoRank
	}
	return c.rank
}

// Size returns the number of ranks in the communicator. For nil it is 0.
func (c *Comm) Size() int {
	if !c.valid() {
		return 0
	}
	return len(c.members)
}

// Stats describes the endpoint that carries all of this rank's messages.
func (c *Comm) Stats() srcp.Stats {
	if !c.valid() {
		return srcp.Stats{}
	}
	return c.job.endpoint.Stats()
}

// Dup returns a new communicator of the same ranks. It is a collective.
func (c *Comm) Dup() (*Comm, error) { return c.Split(0, 0) }

// Split returns a new communicator of the ranks that gave the same colour, in order of key
// and then of rank. For a negative colour it returns nil. It is a collective.
func (c *Comm) Split(colour, key int) (*Comm, error) {
	if !c.valid() {
		return nil, errNoComm
	}
	type vote struct {
		colour, key, rank int64
		space             space
	}
	votes := make([]vote, c.Size())
	if err := allgather(c, callSplit, []vote{{int64(colour), int64(key), int64(c.rank), c.job.newSpace()}}, votes); err != nil || colour < 0 {
		return nil, err
	}
	votes = slices.DeleteFunc(votes, func(v vote) bool { return v.colour != int64(colour) })
	slices.SortStableFunc(votes, func(a, b vote) int { return cmp.Compare(a.key, b.key) })
	part := &Comm{job: c.job, members: make([]int, len(votes)), space: votes[0].space}
	for i, v := range votes {
		if part.members[i] = c.members[v.rank]; v.rank == int64(c.rank) {
			part.rank = i
		}
	}
	return part, nil
}

// newSpace returns a pair of spaces that no other rank can propose. It takes the lock.
func (j *job) newSpace() space {
	const rankShift = 48
	j.mu.Lock()
	defer j.mu.Unlock()
	j.spaces++
	return space(j.rank)<<rankShift | space(j.spaces)<<1
}

// silence returns an error if no further message can come from source. It needs the lock.
func (c *Comm) silence(source int32) error {
	if c.job.goodbyes == 0 {
		return nil
	}
	ranks := c.members
	if source != AnySource {
		ranks = ranks[source : source+1]
	}
	var last int
	for _, last = range ranks {
		// A rank that waits for any other is not about to send to itself, though it may have.
		if !c.job.peers[last].heardGoodbye && (last != c.job.rank || len(ranks) == 1 || c.job.toSelf > 0) {
			return nil
		}
	}
	if source == AnySource && len(ranks) > 1 {
		if last == c.job.rank {
			last = ranks[0]
		}
		return &RankError{last, ErrFinalized, "so has every other that could send the message"}
	}
	return &RankError{last, ErrFinalized, "it never sent the message"}
}
