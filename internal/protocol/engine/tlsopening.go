package engine

import (
	"encoding/binary"

	"github.com/srcp/srcp/internal/protocol/printable"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file is the TLS handshake between an Accept and the packet that confirms it. The Accept's random
// id is the cookie for it: only someone who receives at the opener's address can make us start one.

// SetServerName gives the name that the peer's certificate must bear, in place of its address.
// It has no effect once the peer has been checked as a server.
func (s *Session) SetServerName(name string) {
	if t := s.trust; t != nil && t.checks[client].peer == nil {
		t.serverName = name
	}
}

// openingBinding covers all that the Open and the Accept said, since they were not protected.
func (e *Engine) openingBinding(id, peerID wire.SessionID, peerMaxMessage uint32) seal.Binding {
	side := func(from, to wire.SessionID, maxMessage uint32) []byte {
		b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(from)), uint64(to))
		return binary.BigEndian.AppendUint32(append(b, byte(e.config.Kind)), maxMessage)
	}
	return seal.Binding{Ours: side(id, peerID, uint32(e.config.MaxMessage)), Theirs: side(peerID, id, peerMaxMessage)}
}

// startHandshake follows the Accept of our own opening.
func (s *Session) startHandshake(now Time, accepted parameters) {
	e, o := s.engine, s.opening
	s.life.retries.settle(now, &s.path.rtt, e.shared)
	s.life.suspicion.answered(s.packer.last + 1)
	request := HandshakeRequest{
		Client: true, Addr: accepted.addr, ServerName: s.trust.serverName,
		Binding: e.openingBinding(s.id, accepted.peerID, accepted.maxMessage),
	}
	o.accepted = accepted
	o.handshake = e.start(now, &Handshake{HandshakeRequest: request, session: s, firstWait: 2 * now.Sub(o.startedAt)})
	s.touch()
}

func (e *Engine) receiveHandshake(now Time, a *arrival) error {
	var p wire.Piece
	if err := p.Parse(a.body()); err != nil {
		return err
	}
	id := a.header.Session
	switch s, o := e.addressed(a), e.halfOpen.byID[id]; {
	case p.Flags&wire.FromClient == 0 && s != nil && s.opening != nil && s.opening.handshake.running():
		return s.opening.handshake.receive(now, &p)
	case p.Flags&wire.FromClient == 0, s != nil:
	case o == nil:
		e.sendControl(a.Addr, wire.TypeReset, id, nil, nil)
	case o.addr.Remote != a.Remote, e.config.TLS == nil:
	case o.handshake != nil:
		return o.handshake.receive(now, &p)
	case p.Offset == 0 && len(p.Bytes) > 0 && e.makeRoomForHandshake(now, a.Remote.Addr()):
		request := HandshakeRequest{Addr: o.addr, Binding: e.openingBinding(o.id, o.peerID, o.maxMessage)}
		o.handshake = e.start(now, &Handshake{HandshakeRequest: request, halfOpen: o})
		return o.handshake.receive(now, &p)
	}
	e.counters.Drops[DropStray]++
	return nil
}

// cipherOf returns the cipher for the last step of an opening's handshake, or why there is none.
func cipherOf(step HandshakeStep) (*seal.Cipher, error) {
	if step.Err != nil {
		return nil, step.Err
	}
	return seal.NewCipher(step.Result.Secrets)
}

func (s *Session) finishOpening(now Time, step HandshakeStep) {
	t := s.opening.accepted
	cipher, err := cipherOf(step)
	if err != nil {
		s.fail(now, tlsError{err}, printable.Line(err.Error()))
		return
	}
	t.cipher, t.tls, t.role = cipher, step.Result, client
	s.accepted(now, t)
}

// finishAccepting keeps a half-open session that has failed, so that its alert can be repeated.
func (e *Engine) finishAccepting(o *halfOpenSession, step HandshakeStep) {
	var err error
	if o.cipher, err = cipherOf(step); err != nil {
		e.noteRefusal(o.peerID, Refusal{o.addr.Remote, RefusedTLS, printable.Line(err.Error())})
		return
	}
	o.tls = step.Result
}
