package mpi

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/srcp/srcp/internal/protocol/printable"
	"github.com/srcp/srcp/srcp"
)

// noticeTime is how long a rank of a failed job stays to see that the others have heard.
const noticeTime = time.Second

// confirmTime allows for several losses, and is well within the second that srcprun gives ranks for their errors.
const confirmTime = 250 * time.Millisecond

// Finalize ends this rank's part in the job, whichever of its communicators it is called on.
// It completes the operations under way, and waits until every rank has called it. Later calls
// fail with ErrFinalized, and so do other ranks' calls that could only wait for this one.
//
// It returns an error if the job has failed, or if messages to this rank were never received.
func (c *Comm) Finalize() error {
	if !c.valid() {
		return errNoComm
	}
	j := c.job
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.finalising {
		// Their later steps could not start after the goodbyes.
		_ = j.await(func() bool { return len(j.scheduled) == 0 })
	}
	if j.finalising {
		return j.usable()
	}
	j.finalising = true
	if j.err == nil {
		j.drain()
	}
	if err := j.release(); err != nil || j.unreceived == 0 {
		return err
	}
	return fmt.Errorf("mpi: Finalize discarded messages that were never received: %d in all, such as one from rank %d with tag %d",
		j.unreceived, j.firstUnreceived.Source, j.firstUnreceived.Tag)
}

func (j *job) drain() {
	for key := range j.unexpected {
		for a := j.takeArrival(key); a != nil; a = j.takeArrival(key) {
			j.discard(a)
		}
	}
	for _, p := range j.links {
		p.announce()
	}
	// Until all ranks are here, one that is not may open another link.
	if j.settle() != nil || j.reach(stageFinalised) != nil || j.settle() != nil {
		return
	}
	for j.writers > 0 {
		j.changed.Wait()
	}
}

// settle waits until every link is settled, those that open meanwhile too.
func (j *job) settle() (err error) {
	for i := 0; i < len(j.links) && err == nil; i++ {
		err = j.await(j.links[i].settled)
	}
	return err
}

func (j *job) discard(a *arrival) {
	if j.unreceived++; j.unreceived == 1 {
		j.firstUnreceived = Status{Source: a.from.rank, Tag: int(a.tag)}
	}
	if a.offered {
		a.answer(frameDecline)
	}
}

// release closes the endpoint, and returns why the job failed, if it did.
func (j *job) release() error {
	failure := j.err
	j.stop(errFinalized)
	j.quiesce()
	j.unexpected = index[arrival]{}
	j.mu.Unlock()
	defer j.mu.Lock()
	if failure != nil {
		ctx, cancel := context.WithTimeout(context.Background(), noticeTime)
		defer cancel()
		_ = j.endpoint.Shutdown(ctx)
		return failure
	}
	// Strangers' sessions, and ranks that are done with this one, may end as they like.
	if lost, ok := errors.AsType[*srcp.PeerError](j.endpoint.Close()); ok && lost.Unconfirmed > 0 {
		for _, p := range j.links {
			if p.session.Peer() == lost.Peer {
				return &RankError{p.rank, ErrDied, lost.Error()}
			}
		}
	}
	return nil
}

// Abort ends the whole job at once. Every rank's calls fail with a RankError that quotes reason.
// It returns, so the program should then exit. Finalize is not needed.
func (c *Comm) Abort(reason string) {
	if !c.valid() {
		return
	}
	j := c.job
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err == nil && j.reportAbort != nil {
		// Once the other ranks have heard, they may exit before this one.
		j.reportAbort()
	}
	j.fail(&RankError{j.rank, ErrAborted, printable.Line(reason)})
	if !j.finalising {
		j.finalising = true
		_ = j.release()
	}
}

func (p *peer) onEnded(cause error) {
	if j := p.job; p.settled() && (j.stage == stageFinalised || !j.isNeighbour(p)) {
		return
	}
	detail := "it closed its endpoint"
	if cause != nil {
		detail = cause.Error()
	}
	if failure := (&RankError{p.rank, ErrDied, detail}); p.job.isNeighbour(p) {
		p.job.fail(failure)
	} else {
		go p.job.failAfter(2*confirmTime, failure)
	}
}

// failAfter blames a rank unless other news comes first. The rank may have left because of
// another, and have made sure of telling only its neighbours in the tree. It takes the lock.
func (j *job) failAfter(delay time.Duration, failure *RankError) {
	if j.sleep(delay) {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.fail(failure)
	}
}

// fail ends the job. It tells every rank that it has a link to, even if told by one: this process may exit next,
// and must not get the blame.
func (j *job) fail(failure *RankError) {
	if j.err != nil {
		return
	}
	h := header{kind: frameDied, envelope: envelope{pattern: pattern{source: int32(failure.Rank)}}}
	switch {
	case errors.Is(failure, errDisagreement):
		h.kind, failure.Err = frameDisagreement, ErrAborted
		j.err = mismatchError{failure}
	case errors.Is(failure, ErrAborted):
		h.kind = frameAborted
	}
	j.stop(failure)
	const maxDetail = 1024
	frame := append(make([]byte, headerSize), failure.Detail[:min(len(failure.Detail), maxDetail)]...)
	h.put(frame)
	for session, n := range j.handshakes {
		if n.outcome != nil {
			_ = session.TrySend(frame) // The rank may have welcomed it already.
		}
	}
	for _, p := range j.links {
		if p.state != linkOpen {
			continue
		}
		if errors.Is(p.session.TrySend(frame), srcp.ErrWouldBlock) {
			// Closing the endpoint ends the wait.
			go func() { _ = p.session.Send(context.Background(), frame) }()
		}
		if j.isNeighbour(p) && p.rank != failure.Rank {
			j.writers++
			go p.confirmNotice()
		}
	}
}

// confirmNotice holds the waiting calls back until a neighbour knows of the failure, which it may learn in no
// other way. A program that exited at once would not repeat a lost packet. It takes the lock.
func (p *peer) confirmNotice() {
	ctx, cancel := context.WithTimeout(context.Background(), confirmTime)
	defer cancel()
	_ = p.session.Flush(ctx) // One that misses it learns that this rank has gone.
	j := p.job
	j.mu.Lock()
	defer j.mu.Unlock()
	j.writers--
	j.changed.Broadcast()
}

func (j *job) stop(err error) {
	if j.err == nil {
		j.err = err
	}
	j.cancel()
	j.readTimer.Stop()
	j.changed.Broadcast()
}
