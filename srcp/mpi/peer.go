package mpi

import (
	"context"
	"errors"
	"slices"

	"github.com/srcp/srcp/srcp"
)

// peer is the link to one rank, which may be this one.
type peer struct {
	job  *job
	rank int
	// host is the same for ranks on one machine, and never changes.
	host    int
	state   linkState
	session srcp.Session
	// refusal is why a session that claimed to be this rank's was last turned away.
	refusal error
	// outbox holds what the session had no room for, or was not open for. Once it is open, a goroutine
	// sends it, so that the reader never waits for a peer that is waiting for the reader.
	outbox [][]byte
	// broken is set once a send has failed. The session's event says why, in its turn:
	// the peer may have left because of another, and have said so first.
	broken bool

	outbound
	inbound
	saidGoodbye, heardGoodbye bool
}

// settled reports whether neither side needs anything more from the other.
func (p *peer) settled() bool {
	return p.saidGoodbye && p.heardGoodbye && len(p.offers) == 0 && len(p.sending) == 0 && len(p.receiving) == 0
}

// sendFrame never waits. It adds the credit that is owed.
func (p *peer) sendFrame(h header, payload []byte) {
	if h.kind.counted() {
		p.job.traffic.Sent++
	}
	h.credit, p.owed = uint32(p.owed), 0
	frame := p.job.frame
	h.put(frame)
	frame = frame[:headerSize+copy(frame[headerSize:], payload)]
	if !p.trySend(frame) {
		p.enqueue(slices.Clone(frame))
	}
}

// sendPiece is like sendFrame, but may keep piece until the peer has it.
func (p *peer) sendPiece(piece []byte) {
	if !p.trySend(piece) {
		p.enqueue(piece)
	}
}

// trySend reports false if msg must wait for room.
func (p *peer) trySend(msg []byte) bool {
	if len(p.outbox) > 0 || p.state != linkOpen {
		return false
	}
	err := p.session.TrySend(msg)
	if err != nil && errors.Is(err, srcp.ErrWouldBlock) {
		return false
	}
	p.noteSent(err)
	return true
}

func (p *peer) noteSent(err error) {
	if err == nil {
		return
	}
	p.broken = true
	if _, ok := errors.AsType[*srcp.PeerError](err); !ok {
		p.job.fail(&RankError{p.job.rank, ErrAborted, err.Error()})
	}
}

func (p *peer) enqueue(msg []byte) {
	if p.outbox = append(p.outbox, msg); len(p.outbox) == 1 && p.state == linkOpen {
		p.job.writers++
		go p.emptyOutbox()
	}
}

// emptyOutbox takes the lock.
func (p *peer) emptyOutbox() {
	j := p.job
	j.mu.Lock()
	defer j.mu.Unlock()
	for len(p.outbox) > 0 && !p.broken && j.err == nil {
		msg := p.outbox[0]
		j.mu.Unlock()
		err := p.session.Send(j.ctx, msg)
		j.mu.Lock()
		p.noteSent(err)
		pop(&p.outbox)
	}
	p.outbox = nil
	j.writers--
	j.changed.Broadcast()
}

// cancelled is a context that has ended. A call that gets it reports whether it would have to wait.
var cancelled = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// awaitSent returns once all that was sent to the peer is on the wire, or the job or ctx is over.
func (p *peer) awaitSent(ctx context.Context) error {
	if len(p.outbox) == 0 && p.state == linkOpen && !p.broken && p.session.AwaitSent(cancelled) == nil {
		return nil
	}
	j := p.job
	if p.state != linkOpen {
		if err := j.awaitContext(ctx, func() bool { return p.state == linkOpen }); err != nil {
			return err
		}
	}
	limited, cancel := context.WithCancel(j.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	defer j.wakeAfter(ctx)()
	// The peer may be here too, and have room only when one of us reads.
	j.outstanding++
	j.armReadTimer()
	for len(p.outbox) > 0 && ctx.Err() == nil {
		j.changed.Wait()
	}
	queued := len(p.outbox) > 0
	j.mu.Unlock()
	err := p.session.AwaitSent(limited)
	j.mu.Lock()
	j.outstanding--
	if (queued || err != nil) && ctx.Err() != nil {
		return gaveUp(ctx)
	}
	if p.noteSent(err); !p.broken {
		return nil
	}
	return j.awaitContext(ctx, p.settled)
}

func pop[T any](queue *[]T) (first T) {
	first, (*queue)[0] = (*queue)[0], first
	*queue = (*queue)[1:]
	return first
}
