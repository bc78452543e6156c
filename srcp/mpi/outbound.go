package mpi

const (
	// keepingCost is the memory that an unexpected message takes beyond its payload.
	keepingCost = 512
	// maxOffers bounds the envelopes that one rank can make another keep, unless that one looks for a later message.
	maxOffers = 16384
)

// outbound is the sends to a peer, in each stage.
type outbound struct {
	// credit is the room that the peer has for our unexpected messages.
	credit int
	// held is the sends behind offerLimit.
	held       []*Request
	offerLimit int64
	offers     map[int64]*Request
	nextOffer  int64
	// sending is those accepted, and not yet done.
	sending []*Request
}

// fits reports whether a message of this size could leave at once.
func (p *peer) fits(size int) bool { return size <= maxPayload && size+keepingCost <= p.credit }

// announce sends what is held, and then any goodbye, as far as the limit on offers allows.
func (p *peer) announce() {
	for len(p.held) > 0 && p.tryAnnounce(p.held[0]) {
		pop(&p.held)
	}
	if len(p.held) == 0 && p.job.finalising && !p.saidGoodbye {
		p.saidGoodbye = true
		p.sendFrame(header{kind: frameGoodbye}, nil)
	}
}

func (p *peer) startSend(r *Request) {
	if p.connect(); p.rank == p.job.rank {
		p.job.toSelf++
	}
	// Collectives pass the sends that are held. They run one at a time, so their offers are few.
	if len(p.held) > 0 && !r.space.collective() || !p.tryAnnounce(r) {
		p.held = append(p.held, r)
	}
}

func (p *peer) tryAnnounce(r *Request) bool {
	h := header{kind: frameMessage, envelope: envelope{r.pattern, r.of, int64(len(r.bytes))}}
	switch {
	case p.fits(len(r.bytes)):
		p.credit -= len(r.bytes) + keepingCost
		p.sendFrame(h, r.bytes)
		r.copiedTo = p
		r.complete(nil)
	case int64(len(p.offers)) >= p.offerLimit && !r.space.collective():
		return false
	default:
		if p.offers == nil {
			p.offers = map[int64]*Request{}
		}
		p.offers[p.nextOffer] = r
		p.nextOffer++
		h.kind = frameOffer
		p.sendFrame(h, nil)
	}
	return true
}

func (p *peer) onAnswer(h *header) error {
	r := p.offers[h.size]
	if r == nil {
		return errBadFrame
	}
	delete(p.offers, h.size)
	switch h.kind {
	case frameSkip:
		r.complete(nil)
	case frameDecline:
		r.complete(&RankError{p.rank, ErrFinalized, "it never received the message"})
	default:
		p.sending = append(p.sending, r)
		p.sendBody(r.bytes)
	}
	p.announce()
	return nil
}

func (p *peer) sendBody(body []byte) {
	for len(body) >= minPiece {
		size := min(len(body), maxPiece)
		p.job.traffic.Sent++
		p.sendPiece(body[:size])
		body = body[size:]
	}
	for len(body) > 0 {
		size := min(len(body), maxPayload)
		p.sendFrame(header{kind: frameRest}, body[:size])
		body = body[size:]
	}
}

func (p *peer) onDone() error {
	if len(p.sending) == 0 {
		return errBadFrame
	}
	pop(&p.sending).complete(nil)
	return nil
}
