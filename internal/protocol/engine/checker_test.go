package engine_test

import (
	"bytes"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/sim"
)

// checkPacket sees everything sent.
func (s *schedule) checkPacket(d *sim.Datagram) {
	h := d.Header()
	if s.trace != nil {
		s.tracePacket(d, &h)
	}
	if h.Length != len(d.Data) {
		s.failf("%v sent a malformed packet", d.From)
	}
	if !h.Type.InSession() {
		return
	}
	if last, seen := s.numbers[h.Session]; seen && int32(h.Number-last) <= 0 {
		s.failf("%v reused packet number %d", d.From, h.Number)
	}
	if h.Keyed != s.keyed {
		s.failf("%v sent a packet that does not fit its key", d.From)
	}
	s.numbers[h.Session] = h.Number
	s.checkDestination(d, &h)
}

func (s *schedule) tracePacket(d *sim.Datagram, h *wire.Header) {
	name := [...]string{"data", "probe", "echo", "close", "open", "accept", "retry", "refuse", "reset", "offer", "handshake", "renewal", "proof"}[h.Type]
	sum := crc32.ChecksumIEEE(d.Data)
	if s.usesTLS() {
		sum = 0 // crypto/tls draws its own random numbers.
	}
	s.logf("  %v>%v %s %016x #%d, %d bytes, kernel %v, crc %08x",
		d.From.Addr(), d.To.Addr(), name, h.Session, h.Number-wire.Low(s.origin), h.Length, h.ViaKernel, sum)
	var data wire.Data
	if origin := wire.Low(s.origin); h.Type == wire.TypeData && !h.Keyed && data.Parse(h.Body(d.Data)) == nil {
		s.logf("      %d+%d flags %04b; largest %d received %d window %d %v",
			data.Position-origin, len(data.Payload), data.Flags, data.Largest-origin, data.Received-origin, data.Window, data.Ranges)
	}
}

// inspect runs after every step of the process's engine.
func (p *process) inspect() {
	p.collect()
	p.lookAhead()
	for _, s := range p.engine.LiveSessions() {
		p.talkOf(s)
	}
	if max(p.engine.Held(), p.engine.Unaccepted()) >= p.site.config.MaxPeers {
		p.site.fullAt = p.world.Now()
	}
	if err := p.engine.Audit(p.sessions); err != nil {
		p.failf("%v: %v", p.site.Addr, err)
	}
	for _, t := range p.talks {
		if t.session.Drops(engine.DropImpossible) > 0 {
			p.failf("%v took a correct peer's packet for impossible", t)
		}
		if t.session.Ended() && !t.judged {
			t.judged = true
			p.logf("%v has ended: %+v", t, t.session.Failure())
			p.checkEnding(t)
		}
		p.checkLinger(t)
		if p.kind == wire.Stream && t.session.Receipt() {
			p.checkReceipt(t)
		}
	}
}

// checkMessage returns what the message should be.
func (p *process) checkMessage(t *talk, got []byte) []byte {
	peer := t.peer()
	if peer == nil || t.read >= len(peer.sent) {
		p.failf("%v delivered a message that was never sent", t)
		return nil
	}
	want := peer.sent[t.read]
	switch state := t.session.TLS(); {
	case p.usesTLS() && (state == nil || state.PeerCertificates[0].Subject.CommonName != t.remote.Addr.Addr().String()):
		p.failf("%v delivered a message without its sender's identity", t)
	case !bytes.Equal(got, want.bytes):
		p.failf("%v delivered the wrong message %d: %d bytes for %d", t, t.read, len(got), len(want.bytes))
	case want.serial <= p.lastRead[t.remote.Addr]:
		p.failf("%v delivered a message after one that was sent later", t)
	case t.closed, t.dismissed, p.site.config.Events && !t.announced:
		p.failf("%v delivered a message outside its session", t)
	}
	t.read++
	p.lastRead[t.remote.Addr] = want.serial
	return want.bytes
}

func (p *process) checkLoan(l loan) {
	if !bytes.Equal(l.got, l.want) {
		p.failf("%v changed a message that it had lent", p.site.Addr)
	}
}

func (p *process) checkEvent(t *talk, event engine.Event) {
	ok := p.site.config.Events && !t.dismissed && !t.closed
	if event == engine.EventOpened {
		ok, t.announced = ok && !t.announced, true
	} else {
		ok, t.dismissed = ok && t.session.Ended() && !t.unread() && t.announced == t.session.Opened(), true
	}
	if !ok {
		p.failf("%v delivered event %d out of turn", t, event)
	}
}

func (p *process) checkBytes(t *talk, got []byte) {
	peer := t.peer()
	if peer == nil || t.readBytes+len(got) > peer.sentBytes || !bytes.Equal(got, noise[peer.offset+t.readBytes:][:len(got)]) {
		p.failf("%v read the wrong bytes at %d", t, t.readBytes)
	}
	t.readBytes += len(got)
}

func (p *process) checkEnd(t *talk) {
	peer := t.peer()
	if peer == nil {
		p.failf("%v read the end of a stream that had no writer", t)
	} else if meant := peer.ended || peer.closed && peer.session.Stopped(); !meant || t.readBytes != peer.sentBytes {
		p.failf("%v read a cut stream as ended, after %d bytes of %d", t, t.readBytes, peer.sentBytes)
	}
}

func (p *process) checkReceipt(t *talk) {
	if peer := t.peer(); peer == nil || !peer.receipted && !peer.closed || peer.readBytes != t.sentBytes {
		p.failf("%v has a receipt for a stream that was not dealt with", t)
	}
}

// checkFlush reports whether the flush has returned.
func (p *process) checkFlush(f flush) bool {
	if f.mark.Passed() && !f.mark.Lost() && f.talk.held() < f.sent {
		p.failf("%v flushed %d messages, and the peer has %d", f.talk, f.sent, f.talk.held())
	}
	return f.mark.Passed()
}

func (p *process) checkRejection(t *talk, size int, err error) {
	tooLarge := size > min(p.site.config.MaxMessage, t.remote.config.MaxMessage)
	if justified := errors.Is(err, engine.ErrTooLarge) && tooLarge || errors.Is(err, engine.ErrEnded) && t.ended; !justified {
		p.failf("%v rejected %d bytes: %v", t, size, err)
	}
}

func (p *process) noteReported(failures ...*engine.Failure) {
	p.summing()
	for _, f := range failures {
		if p.reported[f] {
			p.failf("%v reported a failure twice: %+v", p.site.Addr, f)
		}
		p.reported[f] = true
	}
}

// summing reports whether more than MaxPeers failures are unreported. The engine
// then keeps only the sum of the oldest, which checkExit holds it to.
func (p *process) summing() bool {
	unreported := 0
	for _, t := range p.talks {
		if f := t.session.Failure(); f != nil && !f.Local && !p.reported[f] {
			unreported++
		}
	}
	p.summed = p.summed || unreported > p.site.config.MaxPeers
	return p.summed
}

// noteReport is a blocked call finding that its session has stopped.
func (p *process) noteReport(t *talk) {
	if p.summing() {
		return
	}
	if f := t.session.Report(); f != nil {
		p.reported[f] = true
	}
}

// checkAllReported precedes a new session, which must not hide the last one's end.
func (p *process) checkAllReported(to *site) {
	for _, t := range p.talks {
		f := t.session.Failure()
		if t.remote == to && f != nil && !f.Local && !p.reported[f] && !t.session.Superseded() && !p.summing() {
			p.failf("%v is succeeded before its failure is reported", t)
		}
	}
}

// checkEnding holds a session's end against what really happened.
func (p *process) checkEnding(t *talk) {
	f, peer, confirmed := t.session.Failure(), t.peer(), len(t.sent)
	switch {
	case f != nil:
		confirmed -= f.Unconfirmed
		if f.Peer.Addr() != t.remote.Addr.Addr() || f.Unconfirmed < 0 || confirmed < 0 || !p.caused(t, f) {
			p.failf("%v failed without cause: %+v", t, f)
		}
	case t.closed:
	case peer == nil && len(t.sent) == 0:
	case peer == nil || !peer.closed || peer.unread():
		p.failf("%v ended without an error, though its peer did not read everything and close", t)
	}
	if t.held() < confirmed {
		p.failf("%v lost messages silently: %d confirmed, and the peer has %d", t, confirmed, t.held())
	}
}

// caused reports whether the schedule produced the cause that f names.
func (p *process) caused(t *talk, f *engine.Failure) bool {
	peer, remote := t.peer(), t.remote
	// A report of a closed port or a full table can be this long on its way.
	stale := 400*time.Millisecond + p.suspended
	since := t.startedAt.Add(-stale)
	wasDown := remote.process == nil || remote.process.closing || remote.restartedAt >= since
	gone := peer != nil && (peer.owner.gone || peer.session.Stopped())
	cutOff := p.outage(p.site, remote, t.startedAt)
	switch cause := f.Cause; {
	case f.Local:
		return t.aborted
	case errors.Is(cause, engine.ErrAborted) && strings.Contains(f.Detail, "receiver's"):
		return t.evictable(f.Detail) || peer != nil && peer.evictable(f.Detail)
	case errors.Is(cause, engine.ErrAborted) && strings.Contains(f.Detail, "given up"):
		return t.gaveUp || peer != nil && peer.gaveUp
	case errors.Is(cause, engine.ErrAborted):
		return t.aborted || peer == nil && wasDown || peer != nil && peer.aborted
	case errors.Is(cause, engine.ErrPeerClosed):
		return peer != nil && peer.closed && (peer.unread() || t.held() < len(t.sent))
	case errors.Is(cause, engine.ErrTooLarge):
		return t.oversized() || peer != nil && peer.oversized()
	case errors.Is(cause, engine.ErrTLS):
		return p.causedByTLS(t, cutOff, gone)
	case errors.Is(cause, engine.ErrRefused):
		// Callers take a refusal to mean that nothing was delivered.
		return peer == nil && (wasDown || remote.fullAt >= since)
	case errors.Is(cause, engine.ErrReset):
		// A refusal after the Accept counts as a reset, unless it is repeated.
		return gone || peer == nil && remote.fullAt >= since || peer == nil && (wasDown || cutOff > p.timeout/2)
	case errors.Is(cause, engine.ErrTimeout):
		// A peer that has moved and then gone cannot say so.
		return wasDown || cutOff > p.timeout/2 || (gone || peer == nil) && t.session.Remote() != remote.Public()
	}
	return false
}

// evictable reports whether the talk had cause to drop its peer for the sake of others.
func (t *talk) evictable(reason string) bool {
	if strings.Contains(reason, "too long") {
		return t.tooLong != [2]int{}
	}
	peer := t.peer()
	return peer.owner.gone || peer.session.Stopped() || t.owner.outage(t.owner.site, t.remote, t.startedAt) > t.owner.timeout/12
}

// checkStale follows a send that returned a failure.
func (p *process) checkStale(to *site, f *engine.Failure) {
	failed := slices.IndexFunc(p.talks, func(t *talk) bool { return t.session.Failure() == f })
	for _, t := range p.talks[failed+1:] {
		if failed >= 0 && t.remote == to && t.read > 0 && !t.session.Stopped() {
			p.failf("%v has been heard from, yet a send to it got its predecessor's failure", t)
		}
	}
}

func (t *talk) oversized() bool {
	return t.begun > t.remote.config.MaxMessage || slices.ContainsFunc(t.sent, func(m message) bool { return len(m.bytes) > t.remote.config.MaxMessage })
}

// outage is for how long two sites have been partitioned since a time.
func (s *schedule) outage(a, b *site, since engine.Time) (total time.Duration) {
	for _, o := range s.outages {
		if o.a == a && o.b == b || o.a == b && o.b == a {
			total += max(0, min(o.end, s.world.Now()).Sub(max(o.start, since)))
		}
	}
	return total
}

// checkExit follows the last report of a process that has closed.
func (p *process) checkExit() {
	var owed, reported int
	for _, t := range p.talks {
		if f := t.session.Failure(); f != nil && !f.Local && p.kind == wire.Messages {
			owed += f.Unconfirmed
		}
	}
	for f := range p.reported {
		if !f.Local && p.kind == wire.Messages {
			reported += f.Unconfirmed
		}
	}
	if owed != reported {
		p.failf("%v has %d messages unconfirmed, and reported %d", p.site.Addr, owed, reported)
	}
	if p.engine.Held() != 0 || p.site.Routes() != 0 {
		p.failf("%v exits with %d sessions and %d routes", p.site.Addr, p.engine.Held(), p.site.Routes())
	}
}

// checkOutcome covers the packets outside any session, too.
func (s *schedule) checkOutcome() {
	for _, p := range s.processes {
		if n := p.engine.Stats(s.world.Now()).Drops[engine.DropImpossible]; n > 0 {
			s.failf("%v took %d packets of correct peers for impossible", p.site.Addr, n)
		}
	}
}
