package mpi

import "slices"

// maxFlatRanks is the most ranks on a host that each take part in a barrier's rounds. More may be sharing
// cores, so they first meet in a tree, which takes two messages a rank instead of one a round.
const maxFlatRanks = 4

// barrierPlan is how a communicator's ranks come to a barrier.
type barrierPlan struct {
	// local is those that this rank meets first, and leaders the first of each such group.
	local, leaders []int
}

func (c *Comm) planBarrier() (plan barrierPlan) {
	hosts := map[int][]int{}
	for rank := range c.members {
		hosts[c.peer(rank).host] = append(hosts[c.peer(rank).host], rank)
	}
	plan.local = []int{c.rank}
	for rank := range c.members {
		group := hosts[c.peer(rank).host]
		if len(group) <= maxFlatRanks || rank == group[0] {
			plan.leaders = append(plan.leaders, rank)
		}
		if len(group) > maxFlatRanks && rank == c.rank {
			plan.local = group
		}
	}
	return plan
}

// Barrier returns once every rank has called it.
func (c *Comm) Barrier() error { return barrier(begin[byte](c, callBarrier, 0)) }

func barrier(k *collective[byte]) error {
	if k.err != nil {
		return k.err
	}
	c := k.Comm
	c.planned.Do(func() { c.plan = c.planBarrier() })
	local, leaders := c.plan.local, c.plan.leaders
	parent, _, children := tree(slices.Index(local, c.rank), len(local), 0)
	for _, child := range slices.Backward(children) {
		k.take(nil, local[child.head])
	}
	if parent != NoRank {
		k.swap(nil, local[parent], nil, local[parent])
	} else {
		// Dissemination: each round doubles the leaders that this one has heard from.
		me, all := slices.Index(leaders, c.rank), len(leaders)
		for distance := 1; distance < all; distance *= 2 {
			k.swap(nil, leaders[(me+distance)%all], nil, leaders[(me-distance+all)%all])
		}
	}
	for _, child := range children {
		k.give(nil, local[child.head])
	}
	return k.err
}
