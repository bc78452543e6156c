package mpi

import (
	"slices"
	"time"
)

// A sender holds back the sends that are past the receiver's limit on offers. A receive or a probe
// may be for one of those, so a receiver that looks for a message and takes none doubles the limit.

// stallTime is how long the receiver must have taken none.
const stallTime = time.Second

// backlog is the offers from a peer.
type backlog struct {
	offersSeen, offersAnswered int64
	// taken counts the answers that made room for a send that is held. A collective's do not.
	taken int64
	// offersAllowed is the limit that the peer has been given.
	offersAllowed int64
	// watched is set while watchBacklog runs.
	watched bool
}

func (b *backlog) full() bool { return b.offersSeen-b.offersAnswered >= b.offersAllowed }

func (p *peer) onOffer(e envelope) {
	p.offersSeen++
	p.job.arrive(arrival{envelope: e, from: p, offered: true, offer: p.offersSeen - 1})
	if p.full() && !p.watched {
		p.watched = true
		go p.watchBacklog(p.taken, p.job.failedProbes)
	}
}

// watchBacklog runs while the backlog is full. Its arguments are the counts so far. It takes the lock.
func (p *peer) watchBacklog(taken int64, failedProbes uint64) {
	j := p.job
	for watched := true; watched && j.sleep(stallTime); {
		j.mu.Lock()
		if j.err == nil && p.full() && p.taken == taken && (j.failedProbes != failedProbes || p.expected()) {
			p.offersAllowed *= 2
			p.sendFrame(header{kind: frameLimit, envelope: envelope{size: p.offersAllowed}}, nil)
		}
		taken, failedProbes = p.taken, j.failedProbes
		p.watched = p.full()
		watched = p.watched
		j.mu.Unlock()
	}
}

// expected reports whether a receive or a probe of the program's is open to a message from the peer.
func (p *peer) expected() bool {
	fits := func(r *Request) bool {
		return !r.space.collective() && (r.source == AnySource || r.comm.peer(int(r.source)) == p)
	}
	for _, oldest := range p.job.posted {
		if fits(oldest.item) {
			return true
		}
	}
	return slices.ContainsFunc(p.job.probes, fits)
}
