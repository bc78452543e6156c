package engine_test

import (
	"net/netip"
	"slices"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/sim"
)

// chunks cuts writes into a stream's messages, none of which is empty.
func chunks(sizes []int) (cut []int) {
	for _, size := range sizes {
		for ; size > 0; size -= engine.MaxChunk {
			cut = append(cut, min(size, engine.MaxChunk))
		}
	}
	return cut
}

// streamFor returns a stream to write to, or nil. A listener uses one that it
// has accepted, and the others dial when their last has stopped.
func (p *process) streamFor(to *site) *talk {
	if p.site.config.Listen {
		return p.anyTalk()
	}
	if i := slices.IndexFunc(p.talks, func(t *talk) bool { return !t.session.Ended() }); i >= 0 {
		return p.talks[i]
	}
	t := p.open(to, 0)
	if t != nil {
		t.accepted = true
	}
	return t
}

// rebind gives a dialler a new port, unless it is opening a stream: an opening does not follow.
func (p *process) rebind() {
	if !slices.ContainsFunc(p.talks, func(t *talk) bool { return !t.session.Ended() && t.peer() == nil }) {
		old := p.site.Public()
		p.logf("%v is seen at the next port", old)
		p.site.Rebind(netip.AddrPortFrom(old.Addr(), old.Port()+1))
	}
}

// checkDestination lets only probes go to an address that a stream has not moved to.
func (s *schedule) checkDestination(d *sim.Datagram, h *wire.Header) {
	if s.kind != wire.Stream || h.Type == wire.TypeProbe {
		return
	}
	for _, p := range s.processes {
		for _, session := range p.sessions {
			// A packet may have been queued just before the move.
			if session.PeerID() == h.Session && d.To.Port() > session.Remote().Port() {
				s.failf("%v sent to %v before validating it", d.From, d.To)
			}
		}
	}
}

func (p *process) closeStream(t *talk) {
	if !t.session.Opened() || t.session.Stopped() {
		t.session.Close()
		return
	}
	mark := t.session.CloseStream()
	t.ended, t.lingering = true, &mark
}

// checkLinger holds a Close that would now return nil to its promise.
func (p *process) checkLinger(t *talk) {
	if t.lingering == nil || !t.lingering.Held() {
		return
	}
	// A session that has ended may have tired of repeating its status, which Close does not wait for.
	if !t.lingering.Abandoned() && (t.held() < len(t.sent) || !t.session.Ended() && !t.peer().session.HoldsEnd()) {
		p.failf("%v stopped lingering before its peer held everything", t)
	}
	t.lingering = nil
}

func (p *process) endStream() {
	if t := p.anyTalk(); t != nil && t.session.Opened() && !t.session.Stopped() {
		p.logf("%v ends its stream", t)
		t.ended = true
		t.session.End()
	}
}

func (p *process) readStreams() {
	if p.readers.take() {
		for s := p.engine.Accept(); s != nil; s = p.engine.Accept() {
			p.talkOf(s).accepted = true
		}
	}
	for _, t := range p.talks {
		if t.accepted && !t.closed && t.readers.take() {
			p.readStream(t)
		}
	}
}

func (p *process) readStream(t *talk) {
	p.engine.Push()
	for {
		buf := p.scratch(1 + pick(p.schedule, upTo(p.schedule, 100_000), 10_000))
		n := t.session.Read(buf)
		if n == 0 {
			break
		}
		p.logf("%v reads %d bytes", t, n)
		p.checkBytes(t, buf[:n])
		if p.readingTime > 0 {
			t.readers.Raise()
			p.pauseReading(p.readingTime)
			return
		}
	}
	if t.session.AtEnd() && !t.sawEnd {
		t.sawEnd = true
		p.checkEnd(t)
		if t.receipted = p.oneIn(2); t.receipted {
			t.session.SendReceipt()
		}
	}
}
