package engine

import (
	"slices"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// arrival is one received packet.
type arrival struct {
	*packet.In
	header wire.Header
	bytes  []byte
	// placed is set if the payload is not in bytes, but has been checked and is in the session's buffer.
	placed bool
	// key is the one that signed a packet outside any session, or nil.
	key *seal.Key
}

func (a *arrival) body() []byte { return a.header.Body(a.bytes) }

// carriesPayload reports whether an authentic packet has ordered bytes.
func (a *arrival) carriesPayload() bool {
	var d wire.Data
	return a.header.Type == wire.TypeData && d.Parse(a.body()) == nil && len(d.Payload) > 0
}

// Receive takes one datagram, which it may overwrite unless it is Borrowed.
func (e *Engine) Receive(now Time, in *packet.In) {
	a := arrival{In: in}
	e.answered = false
	e.noteAbsence(now)
	for rest := in.Data; ; {
		if a.header.Parse(rest) != nil || a.header.Length > len(rest) {
			e.counters.Drops[DropCorrupt]++
			return
		}
		if a.header.ViaKernel && in.Medium != packet.Socket {
			// It claims to have met the firewall, and has not.
			e.counters.Drops[DropBlocked]++
			return
		}
		e.applyDeferredAck()
		a.bytes, rest = rest[:a.header.Length], rest[a.header.Length:]
		if in.Borrowed {
			e.receiveBorrowed(now, &a)
		} else {
			e.receivePacket(now, &a)
		}
		// A datagram draws at most one answer outside a session. Its packets share one set
		// of UDP and IP headers, and each answer has its own, so more would amplify a flood.
		if len(rest) == 0 || e.answered {
			return
		}
	}
}

func (e *Engine) receivePacket(now Time, a *arrival) {
	if a.header.Type.InSession() {
		e.receiveInSession(now, a)
	} else {
		e.receiveOutOfSession(now, a)
	}
}

// find returns the live session with our id, or nil.
func (e *Engine) find(id wire.SessionID) *Session {
	if s := e.lastHeard; s != nil && s.id == id {
		return s
	}
	return e.sessions[id]
}

func (e *Engine) receiveInSession(now Time, a *arrival) {
	s := e.find(a.header.Session)
	if s == nil {
		e.receiveWithoutSession(now, a)
		return
	}
	if s.state == stateOpening || s.addr.Port != a.Port {
		e.counters.Drops[DropStray]++
		return
	}
	if s.addr.Remote != a.Remote {
		s.receiveElsewhere(now, a)
		return
	}
	e.lastHeard = s
	n := wire.Expand(a.header.Number, s.in.newest)
	if !a.placed && !unseal(s.packer.cipher, a, n) {
		s.counters.Drops[DropCorrupt]++
		return
	}
	if !s.admits(now, a) {
		return
	}
	if s.state == stateClosing && a.header.Type == wire.TypeProbe {
		s.echoWhileClosing(now, a, n)
	}
	if e.direct.room == 0 || a.placed || !s.deliverDirectly(now, a, n) {
		s.receive(now, a, n)
	}
}

// receiveWithoutSession takes a packet that confirms a half-open session, or is for a
// session that we have forgotten.
func (e *Engine) receiveWithoutSession(now Time, a *arrival) {
	if o := e.halfOpen.byID[a.header.Session]; o != nil {
		e.confirm(now, o, a)
		return
	}
	if !a.header.Keyed && !wire.ChecksumOK(a.bytes) {
		e.counters.Drops[DropCorrupt]++
		return
	}
	e.counters.Drops[DropStray]++
	if !a.header.ViaKernel {
		// It may have passed no firewall, and an answer would open a stateful one.
		return
	}
	// The reset is signed only if the packet was, so it is never the longer.
	var key *seal.Key
	if a.header.Keyed {
		key = e.config.Keys.First()
	}
	e.sendControl(a.Addr, wire.TypeReset, a.header.Session, key, nil)
}

// authenticity is how far a packet outside any session can be believed.
type authenticity uint8

const (
	// damaged packets are dropped.
	damaged authenticity = iota
	// foreign packets do not fit our key, or our lack of one. Anyone could have
	// made them.
	foreign
	// genuine packets are signed with one of our keys, or intact if we have none.
	genuine
)

func (e *Engine) authenticate(a *arrival) authenticity {
	if a.key = nil; a.header.Keyed {
		a.key = e.config.Keys.Signer(a.bytes)
	} else if !wire.ChecksumOK(a.bytes) {
		return damaged
	}
	if a.key == nil && (a.header.Keyed || e.config.Keys != nil) {
		return foreign
	}
	return genuine
}

func (e *Engine) receiveOutOfSession(now Time, a *arrival) {
	trust := e.authenticate(a)
	// The bit is what shows these packets to the host's firewall.
	if trust == damaged || !a.header.ViaKernel {
		e.counters.Drops[DropCorrupt]++
		return
	}
	e.counters.Received[a.Medium].count(len(a.bytes))
	var err error
	switch kind := a.header.Type; {
	case kind == wire.TypeOpen:
		err = e.receiveOpen(now, a, trust)
	case kind == wire.TypeReset:
		e.receiveReset(now, a, trust)
	case trust == foreign && a.header.Keyed:
		e.counters.Drops[DropCorrupt]++
	case kind == wire.TypeRefuse:
		err = e.receiveRefuse(now, a, trust)
	case trust == foreign:
		e.counters.Drops[DropCorrupt]++
	case kind == wire.TypeAccept:
		err = e.receiveAccept(now, a)
	case kind == wire.TypeRetry:
		err = e.receiveRetry(now, a)
	case kind == wire.TypeHandshake:
		err = e.receiveHandshake(now, a)
	}
	if err != nil && trust == genuine {
		e.counters.Drops[DropImpossible]++
	} else if err != nil {
		e.counters.Drops[DropCorrupt]++
	}
}

// sendControl sends a packet that belongs to no session. It is signed with key, unless that is nil.
func (e *Engine) sendControl(to packet.Addr, kind wire.Type, id wire.SessionID, key *seal.Key, body []byte) {
	h := wire.Header{Type: kind, ViaKernel: true, Keyed: key != nil, Session: id}
	h.Length = wire.HeaderSize + len(body) + h.TrailerSize()
	e.control = slices.Grow(e.control[:0], h.Length)[:h.Length]
	h.Put(e.control)
	copy(h.Body(e.control), body)
	if h.Keyed {
		key.Sign(e.control)
	} else {
		wire.PutChecksum(e.control)
	}
	e.network.Send(to, e.control)
	e.counters.Sent[packet.Socket].count(h.Length)
	e.unflushed, e.answered = true, true
}
