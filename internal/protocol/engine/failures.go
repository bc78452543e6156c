package engine

import (
	"container/list"
	"net/netip"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file keeps the failures of message sessions until the application has been told.

// supersede keeps the peer's failures from stopping sends to its new session. Those that may have
// lost a message are still reported, by Superseded or Failures.
func (p *peer) supersede() {
	failed := p.failed
	p.failed = nil
	for _, s := range failed {
		if s.out.messages > 0 {
			p.superseded = append(p.superseded, s)
		} else {
			s.Report()
		}
	}
}

// Superseded reports a Failure at an address that Lookup has passed over, or returns nil.
func (e *Engine) Superseded(to netip.AddrPort) *Failure {
	if p := e.peerAt(to); p != nil && len(p.superseded) > 0 {
		return p.superseded[0].Report()
	}
	return nil
}

// Report returns the session's Failure, and keeps Lookup and Failures from doing so.
func (s *Session) Report() *Failure {
	if element := s.ending.markReported(); element != nil {
		s.engine.failures.Remove(element)
		s.peer.failed, s.peer.superseded = without(s.peer.failed, s), without(s.peer.superseded, s)
		s.engine.forgetIfIdle(s.peer)
	}
	return s.ending.failure
}

// Failures reports the failures of sessions on which we sent something. The
// others lost nothing, and wait for a Lookup.
func (e *Engine) Failures() []*Failure {
	if e.owed == 0 {
		return nil
	}
	var failures []*Failure
	if e.forgotten != nil {
		failures = append(failures, e.forgotten)
	}
	var next *list.Element
	for element := e.failures.Front(); element != nil; element = next {
		next = element.Next()
		if s, _ := element.Value.(*Session); s.out.messages > 0 {
			failures = append(failures, s.Report())
		}
	}
	e.forgotten, e.owed = nil, 0
	return failures
}

// setFailure records why the session failed. A stream's owner asks its session;
// for messages the engine keeps the failure until it has been reported.
func (s *Session) setFailure(f *Failure) {
	e := s.engine
	if s.ending.failure == nil && e.config.Failed != nil {
		e.config.Failed(f.Cause)
	}
	if e.config.Kind == wire.Stream {
		s.ending.fail(f, nil)
		return
	}
	e.lastSent = nil
	s.ending.fail(f, e.failures.PushBack(s))
	s.peer.failed, s.peer.successor = append(s.peer.failed, s), nil
	if s.out.messages > 0 {
		e.owed++
	}
	if e.failures.Len() > e.config.MaxPeers {
		oldest, _ := e.failures.Front().Value.(*Session)
		e.forget(oldest.Report())
	}
}

// forget keeps the count of a Failure that there is no room to keep whole.
func (e *Engine) forget(f *Failure) {
	if f.Unconfirmed == 0 {
		return
	}
	if e.forgotten == nil {
		e.forgotten = &Failure{Peer: f.Peer, Cause: f.Cause, Detail: f.Detail + "; the count includes other peers that failed unreported"}
	}
	e.forgotten.Unconfirmed += f.Unconfirmed
}
