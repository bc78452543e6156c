package mpi

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"time"
)

// controlTree is the links that every job has from the start. A rank's neighbours in it notice
// its death, and the news reaches all. It is binomial, so collectives use the same links: a
// rank's parent is its number without the lowest bit that is set.
type controlTree struct {
	// parent is nil at rank 0.
	parent   *peer
	children []*peer
	// stage is the last that all ranks have reached, and readies counts the children's reports.
	stage, readies int
}

const (
	stageStarted = iota + 1
	stageFinalised
)

func (j *job) buildTree() {
	if j.rank > 0 {
		j.parent = &j.peers[j.rank&(j.rank-1)]
	}
	for bit := 1; j.rank&bit == 0 && j.rank+bit < len(j.peers); bit *= 2 {
		j.children = append(j.children, &j.peers[j.rank+bit])
	}
}

func (j *job) isNeighbour(p *peer) bool { return p == j.parent || slices.Contains(j.children, p) }

// relayConnect passes on one rank's wish that a higher one should open their link.
func (j *job) relayConnect(from, to int) {
	if to == j.rank {
		j.peers[from].connect()
		return
	}
	next := j.parent
	if child := bits.Len(uint(to-j.rank)) - 1; to > j.rank && child < len(j.children) {
		next = j.children[child]
	}
	next.sendFrame(header{kind: frameConnect, envelope: envelope{pattern: pattern{source: int32(from), tag: int32(to)}}}, nil)
}

// reach returns once every rank has come to the stage.
func (j *job) reach(stage int) error {
	// After the last stage, no answer to a survey would be read.
	if err := j.await(func() bool { return j.readies >= stage*len(j.children) && (j.parent != nil || j.survey.missing == 0) }); err != nil {
		return err
	}
	if j.parent == nil {
		j.proceed()
	} else {
		j.parent.sendFrame(header{kind: frameReady}, nil)
	}
	return j.await(func() bool { return j.stage >= stage })
}

func (j *job) proceed() {
	j.stage++
	for _, child := range slices.Backward(j.children) {
		child.sendFrame(header{kind: frameProceed}, nil)
	}
}

// assemble returns once the whole tree stands. If it fails, it releases the job. It takes the lock.
func (j *job) assemble(ctx context.Context) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.parent != nil {
		j.parent.connect()
	}
	for _, child := range j.children {
		child.connect()
	}
	go j.watchChildren()
	defer context.AfterFunc(ctx, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.stage < stageStarted {
			j.fail(&RankError{j.rank, ErrAborted, context.Cause(ctx).Error()})
		}
	})()
	err := j.reach(stageStarted)
	if err != nil {
		_ = j.release()
	} else if j.parent == nil {
		go j.watchForDeadlock()
	}
	return err
}

// watchChildren fails the job if a child sends no hello, since it then has no session that could fail.
// It takes the lock.
func (j *job) watchChildren() {
	// A child that is alive gives up first.
	const margin = 5 * time.Second
	for waited := time.Duration(0); j.sleep(time.Second); waited += time.Second {
		j.mu.Lock()
		i := slices.IndexFunc(j.children, func(p *peer) bool { return p.state != linkOpen })
		if i >= 0 && waited-margin > j.peerTimeout {
			p := j.children[i]
			detail := fmt.Sprintf("nothing came from %v; a firewall must let UDP pass between all ranks", j.wiring.Ranks[p.rank])
			if p.refusal != nil {
				detail = p.refusal.Error()
			}
			j.fail(&RankError{p.rank, ErrDied, detail})
		}
		if j.mu.Unlock(); i < 0 {
			return
		}
	}
}
