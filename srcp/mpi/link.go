package mpi

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/srcp/srcp/srcp"
)

// Two ranks get a session when one first needs it. The higher always opens it, since openings
// that crossed between hosts with several addresses could replace each other. A lower rank
// asks for that through the tree.

type linkState uint8

const (
	linkUnused linkState = iota
	linkOpening
	linkOpen
)

const (
	// firstAttempt is how long an address has to answer before the next is tried. Each round doubles it.
	firstAttempt = time.Second
	// blameDelay is the wait before a rank that cannot be reached gets the blame. It may have left
	// because of another, and then the news is on its way.
	blameDelay = 2 * time.Second
)

// connect starts to open the link, unless that has been done. Frames wait in the outbox meanwhile.
func (p *peer) connect() {
	if p.state != linkUnused {
		return
	}
	j := p.job
	if p.markUsed(); p.rank <= j.rank {
		go p.dial()
	} else if !j.isNeighbour(p) {
		j.relayConnect(j.rank, p.rank)
	}
	j.armReadTimer()
}

func (p *peer) markUsed() {
	j := p.job
	p.state, j.links = linkOpening, append(j.links, p)
	j.opening++
	j.outstanding++
}

// open makes a session the link, once both sides have proved who they are.
func (p *peer) open(session srcp.Session) {
	j := p.job
	if p.state == linkUnused {
		p.markUsed()
	}
	p.state, p.session, j.sessions[session] = linkOpen, session, p
	j.opening--
	j.outstanding--
	waiting := p.outbox
	p.outbox = nil
	for _, msg := range waiting {
		p.sendPiece(msg)
	}
	p.announce()
}

// dial opens the link or fails the job. It takes the lock.
func (p *peer) dial() {
	j := p.job
	j.mu.Lock()
	candidates, delay := j.wiring.Candidates(j.rank, p.rank), blameDelay
	if j.stage < stageStarted {
		delay = 0
	}
	if i := slices.IndexFunc(candidates, func(c netip.AddrPort) bool { return c.Addr() == j.routes[p.host] }); i > 0 {
		candidates[0], candidates[i] = candidates[i], candidates[0]
	}
	j.mu.Unlock()
	if err := p.tryEach(candidates); err != nil {
		j.failAfter(delay, &RankError{p.rank, ErrDied, err.Error()})
	}
}

// tryEach tries one address at a time: two sessions from one source would replace each other.
// It counts the time that it has allowed, so that being suspended costs only one attempt.
func (p *peer) tryEach(candidates []netip.AddrPort) error {
	var failures []string
	var allowed time.Duration
	for limit := firstAttempt; len(candidates) > 0; limit *= 2 {
		var silent []netip.AddrPort
		for _, addr := range candidates {
			ctx, cancel := p.job.ctx, func() {}
			if len(candidates) > 1 {
				ctx, cancel = context.WithTimeout(ctx, limit)
			}
			session, err := p.job.endpoint.Connect(ctx, addr)
			late := ctx.Err() != nil
			if cancel(); err == nil {
				err, late = p.greet(session), false
			}
			switch {
			case err == nil || p.job.ctx.Err() != nil:
				return nil
			case !late:
				failures = append(failures, err.Error())
			case allowed < p.job.peerTimeout || limit == firstAttempt:
				silent, allowed = append(silent, addr), allowed+limit
			default:
				failures = append(failures, fmt.Sprintf("%v does not answer", addr))
			}
		}
		candidates = silent
	}
	return fmt.Errorf("rank %d can use none of its addresses (UDP must pass between all ranks, and any certificate must bear an address of its host): %s",
		p.job.rank, strings.Join(failures, "; "))
}

var errWrongRank = errors.New("what answers there is not that rank")

// tick is the step in which waits for other ranks are counted. A process that is stopped or starved
// misses ticks, so it does not blame another rank for the time that it lost itself.
const tick = 500 * time.Millisecond

// sleep waits for d, in ticks, and reports false if the job ends first. It needs no lock.
func (j *job) sleep(d time.Duration) bool {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ; d > 0; d -= tick {
		select {
		case <-j.ctx.Done():
			return false
		case <-ticker.C:
		}
	}
	return true
}
