package mpi

import (
	"fmt"
	"slices"

	"github.com/srcp/srcp/internal/protocol/printable"
	"github.com/srcp/srcp/srcp"
)

// inbound is what a peer is sending.
type inbound struct {
	// owed is credit that the peer has yet to hear of.
	owed int
	backlog
	// receiving is the receives that have accepted an offer. The first is being filled.
	receiving []*Request
}

func (j *job) dispatch(m *srcp.Message) {
	p := j.sessions[m.Session]
	switch {
	case p == nil:
		j.onHandshake(m)
	case m.Event == srcp.EventOpened:
	case m.Event != srcp.EventData:
		p.onEnded(m.Err)
	default:
		if err := p.onData(m.Data); err != nil {
			j.fail(&RankError{p.rank, ErrDied, err.Error()})
		}
	}
}

func (p *peer) onData(data []byte) error {
	if len(data) >= minPiece {
		p.job.traffic.Received++
		return p.onBody(data)
	}
	var h header
	payload, err := h.parse(data)
	if err != nil {
		return err
	}
	if p.credit += int(h.credit); h.kind.counted() {
		p.job.traffic.Received++
	}
	switch h.kind {
	case frameMessage:
		p.job.arrive(arrival{envelope: h.envelope, from: p, payload: payload})
	case frameOffer:
		p.onOffer(h.envelope)
	case frameLimit:
		p.offerLimit = h.size
		p.announce()
	case frameAccept, frameSkip, frameDecline:
		return p.onAnswer(&h)
	case frameRest:
		return p.onBody(payload)
	case frameDone:
		return p.onDone()
	case frameCredit:
	case frameGoodbye:
		p.heardGoodbye = true
	case frameDied:
		p.job.fail(&RankError{int(h.source), ErrDied, printable.Line(string(payload))})
	case frameAborted:
		p.job.fail(&RankError{int(h.source), ErrAborted, printable.Line(string(payload))})
	case frameDisagreement:
		p.job.fail(&RankError{int(h.source), errDisagreement, printable.Line(string(payload))})
	default:
		return p.onTreeFrame(&h, payload)
	}
	return nil
}

func (p *peer) onTreeFrame(h *header, payload []byte) error {
	j := p.job
	switch down := p == j.parent; {
	case !j.isNeighbour(p):
		return errBadFrame
	case h.kind == frameConnect && 0 <= h.source && h.source < h.tag && int(h.tag) < len(j.peers):
		j.relayConnect(int(h.source), int(h.tag))
	case h.kind == frameReady && !down:
		j.readies++
	case h.kind == frameProceed && down:
		j.proceed()
	case h.kind == frameSurvey && down:
		j.startSurvey(question(h.tag))
	case h.kind == frameWaits && !down:
		return j.onWaits(payload)
	case h.kind == frameTally && !down:
		return j.onTally(payload)
	default:
		return errBadFrame
	}
	return nil
}

func (j *job) arrive(a arrival) {
	if a.from.rank == j.rank {
		j.toSelf--
	}
	if r := j.takeReceive(a.pattern); r != nil {
		a.deliver(r)
	} else if j.finalising {
		j.discard(&a)
	} else {
		a.payload = slices.Clone(a.payload)
		j.keep(a)
	}
}

func (j *job) startReceive(r *Request) {
	if a := j.takeArrival(r.pattern); a != nil {
		a.deliver(r)
	} else {
		j.post(r)
	}
}

func (a *arrival) deliver(r *Request) {
	p, err := a.from, a.check(r.elements)
	r.status = a.status()
	switch {
	case !a.offered:
		if err == nil {
			copy(r.bytes, a.payload)
		}
		p.repay(len(a.payload) + keepingCost)
	case err != nil || a.size == 0:
		a.answer(frameSkip)
	default:
		r.bytes = r.bytes[:a.size]
		p.receiving, p.job.likelySender = append(p.receiving, r), p
		a.answer(frameAccept)
		return
	}
	r.complete(err)
}

func (a *arrival) answer(kind frameKind) {
	if a.from.offersAnswered++; !a.space.collective() {
		a.from.taken++
	}
	a.from.sendFrame(header{kind: kind, envelope: envelope{size: a.offer}}, nil)
}

// check returns why the message cannot go into buf.
func (e *envelope) check(buf elements) error {
	switch {
	case e.size > 0 && e.of != buf.of:
		return fmt.Errorf("mpi: %w: rank %d sent %v with tag %d, and the receive is for %v", ErrType, e.source, e.of, e.tag, buf.of)
	case e.size > int64(len(buf.bytes)):
		return fmt.Errorf("mpi: %w: rank %d sent %d elements with tag %d, and the receive has room for %d; Probe tells the length",
			ErrTruncated, e.source, e.status().Count, e.tag, len(buf.bytes)/int(buf.of.size))
	}
	return nil
}

// repay notes room that has become free, and tells the peer once that is worth a frame.
func (p *peer) repay(credit int) {
	// After our goodbye the peer may be gone. It can always make offers instead.
	if p.owed += credit; p.owed >= p.job.window/4 && !p.saidGoodbye {
		p.sendFrame(header{kind: frameCredit}, nil)
	}
}

// room returns where the next piece belongs.
func (p *peer) room() []byte {
	if len(p.receiving) == 0 {
		return nil
	}
	return p.receiving[0].bytes
}

func (p *peer) onBody(part []byte) error {
	room := p.room()
	if len(part) == 0 || len(part) > len(room) {
		return errBadFrame
	}
	if &room[0] != &part[0] {
		copy(room, part)
	}
	p.job.likelySender, p.receiving[0].bytes = p, room[len(part):]
	if len(part) == len(room) {
		p.sendFrame(header{kind: frameDone}, nil)
		pop(&p.receiving).complete(nil)
	}
	return nil
}
