package mpi

import "slices"

// crowd is the most ranks on a host that each take part in a barrier's rounds. More meet in a
// tree first, which takes two messages a rank instead of one a round: they may be sharing cores.
const crowd = 4

// meeting is how a communicator's ranks come to a barrier.
type meeting struct {
	// local is those that this rank meets first, and speakers the first of each such group.
	local, speakers []int
}

func (c *Comm) planMeeting() (m meeting) {
	hosts := map[int][]int{}
	for rank := range c.members {
		hosts[c.peer(rank).host] = append(hosts[c.peer(rank).host], rank)
	}
	m.local = []int{c.rank}
	for rank := range c.members {
		group := hosts[c.peer(rank).host]
		if len(group) <= crowd || rank == group[0] {
			m.speakers = append(m.speakers, rank)
		}
		if len(group) > crowd && rank == c.rank {
			m.local = group
		}
	}
	return m
}

// Barrier returns once every rank has called it.
func (c *Comm) Barrier() error { return barrier(begin[byte](c, callBarrier, 0)) }

func barrier(k *collective[byte]) error {
	if k.err != nil {
		return k.err
	}
	c := k.Comm
	c.planned.Do(func() { c.meeting = c.planMeeting() })
	local, speakers := c.meeting.local, c.meeting.speakers
	parent, _, children := tree(slices.Index(local, c.rank), len(local), 0)
	for _, child := range slices.Backward(children) {
		k.take(nil, local[child.head])
	}
	if parent != NoRank {
		k.swap(nil, local[parent], nil, local[parent])
	} else {
		// Dissemination: each round doubles the speakers that this one has heard from.
		me, all := slices.Index(speakers, c.rank), len(speakers)
		for distance := 1; distance < all; distance *= 2 {
			k.swap(nil, speakers[(me+distance)%all], nil, speakers[(me-distance+all)%all])
		}
	}
	for _, child := range children {
		k.give(nil, local[child.head])
	}
	return k.err
}
