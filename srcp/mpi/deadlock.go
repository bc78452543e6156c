package mpi

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
)

// wait is something that a rank waits for. Ranks have their numbers in the job.
type wait struct {
	Kind waitKind
	Rank int
	// Peer is the rank that it waits for, or AnySource.
	Peer  int
	Space space
	// Tag is the message's, or says which collective it is.
	Tag int
}

// waitKind is in the order of a report: first what most likely holds up the rest.
type waitKind int

const (
	waitReceive waitKind = iota
	waitSend
	waitCollective
	waitFinalize
)

// maxWaits is the most that one rank describes, and that one report lists.
const maxWaits = 16

func (w wait) String() string {
	peer, tag := fmt.Sprint("rank ", w.Peer), fmt.Sprint("tag ", w.Tag)
	if w.Peer == AnySource {
		peer = "any rank"
	}
	if w.Tag == AnyTag {
		tag = "any tag"
	}
	switch {
	case w.Kind == waitReceive:
		return fmt.Sprintf("rank %d waits for a message from %s with %s", w.Rank, peer, tag)
	case w.Kind == waitSend:
		return fmt.Sprintf("rank %d waits for %s to receive a message with %s", w.Rank, peer, tag)
	case w.Kind == waitCollective && w.Tag >= 0:
		return fmt.Sprintf("rank %d waits for %s in %s", w.Rank, peer, describeCall(w.Tag))
	}
	return fmt.Sprintf("rank %d waits in Finalize", w.Rank)
}

// describeWaits lists the receives without a message, and the sends without a receive, that
// a call or a schedule is waiting for.
func (j *job) describeWaits() (waits []wait) {
	add := func(r *Request, kind waitKind, peer int) {
		w := wait{kind, j.rank, peer, r.space, int(r.tag)}
		if r.space.collective() {
			w.Kind, w.Tag = waitCollective, r.comm.calling
		}
		if r.awaited > 0 {
			waits = append(waits, w)
		}
	}
	addReceive := func(r *Request) {
		if r.source == AnySource {
			add(r, waitReceive, AnySource)
		} else {
			add(r, waitReceive, r.comm.members[r.source])
		}
	}
	for _, oldest := range j.posted {
		addReceive(oldest.item)
		for e := oldest.next; e != oldest; e = e.next {
			addReceive(e.item)
		}
	}
	for _, r := range j.probes {
		addReceive(r)
	}
	for _, p := range j.links {
		for _, r := range p.offers {
			add(r, waitSend, p.rank)
		}
	}
	if j.finalising {
		waits = append(waits, wait{Kind: waitFinalize, Rank: j.rank})
	}
	slices.SortFunc(waits, func(a, b wait) int { return cmp.Compare(b.Kind, a.Kind) })
	return waits[:min(len(waits), maxWaits)]
}

// onDeadlock acts on a job in which every rank waits, with nothing in flight. Another goroutine may yet
// send or receive, so in general it can only warn. But a rank runs a communicator's collectives one
// at a time, so no goroutine can break a cycle among those, and such a cycle ends the job.
func (j *job) onDeadlock(waits []wait, warn bool) {
	slices.SortStableFunc(waits, func(a, b wait) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Rank, b.Rank)) })
	if cycle := findCycle(waits); cycle != nil {
		j.fail(&RankError{j.rank, errDisagreement, "deadlock, since ranks disagree about a collective: " + listWaits(cycle)})
	} else if warn {
		// Unlike the endpoint, this speaks without a Logger: the program could only hang in silence.
		go cmp.Or(j.logger, slog.Default()).Warn("mpi: deadlock, unless another goroutine sends or receives: " + listWaits(waits))
	}
}

// findCycle returns ranks that wait for each other in the collectives of one communicator, or nil.
func findCycle(waits []wait) []wait {
	type place struct {
		space space
		rank  int
	}
	unvisited := map[place]wait{}
	for _, w := range waits {
		if w.Kind == waitCollective {
			unvisited[place{w.Space, w.Rank}] = w
		}
	}
	for _, first := range waits {
		var path []wait
		at := place{first.Space, first.Rank}
		for w, found := unvisited[at]; found; w, found = unvisited[at] {
			delete(unvisited, at)
			path, at.rank = append(path, w), w.Peer
		}
		if i := slices.IndexFunc(path, func(w wait) bool { return w.Rank == at.rank }); i >= 0 {
			return path[i:]
		}
	}
	return nil
}

func listWaits(waits []wait) string {
	var texts []string
	for _, w := range waits[:min(len(waits), maxWaits)] {
		texts = append(texts, w.String())
	}
	if len(waits) > maxWaits {
		texts = append(texts, fmt.Sprintf("and %d more", len(waits)-maxWaits))
	}
	return strings.Join(texts, "; ")
}
