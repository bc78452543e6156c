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
	// calling is the tag of the latest collective to run. It needs the lock too.
	calling int

	// plan is made by the first barrier.
	planned sync.Once
	plan    barrierPlan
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

// SplitByHost returns a new communicator of the ranks that are on this rank's host, in order
// of rank. It is a collective.
func (c *Comm) SplitByHost() (*Comm, error) {
	if !c.valid() {
		return nil, errNoComm
	}
	return c.Split(c.peer(c.rank).host, 0)
}

// newSpace returns a pair of spaces that no other rank can propose. It takes the lock.
func (j *job) newSpace() space {
	const rankShift = 48
	j.mu.Lock()
	defer j.mu.Unlock()
	j.spaces++
	return space(j.rank)<<rankShift | space(j.spaces)<<1
}

// checkSource returns an error if no further message can come from source, because it has said goodbye
// in Finalize. A goodbye comes only by a link, so this opens one to a rank that might yet send. It needs the lock.
func (c *Comm) checkSource(source int32) error {
	j, first, count := c.job, int(source), 1
	if source == AnySource {
		// Starting from the next spreads those links over the ranks.
		first, count = c.rank+1, c.Size()
	}
	for i := first; i < first+count; i++ {
		rank := i
		if rank >= c.Size() {
			rank -= c.Size()
		}
		switch p := c.peer(rank); {
		case p.heardGoodbye:
		case p.rank != j.rank:
			if p.state == linkUnused && !j.finalising {
				p.connect()
			}
			return nil
		case count == 1 || j.toSelf > 0:
			// A rank that waits for any other is not about to send to itself, though it may have.
			return nil
		}
	}
	if count > 1 {
		return &RankError{c.members[c.around(-1)], ErrFinalized, "so has every other that could send the message"}
	}
	return &RankError{c.members[first%c.Size()], ErrFinalized, "it never sent the message"}
}
