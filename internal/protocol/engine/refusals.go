package engine

import (
	"net/netip"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// RefusalCause is a kind of reason to turn a peer away.
type RefusalCause uint8

// The causes.
const (
	RefusedKey RefusalCause = iota
	RefusedTLS
	RefusedFull
	RefusedKind
	RefusedNotListening
	RefusedNoPath
)

// Refusal is an opening that we turned down, or a session that we ended for its key or certificate.
type Refusal struct {
	Peer  netip.AddrPort
	Cause RefusalCause
	// Detail is for people, and safe to print.
	Detail string
}

var refusalOf = [...]Refusal{
	wire.RefuseNotListening: {Cause: RefusedNotListening, Detail: "this side is not listening"},
	wire.RefuseFull:         {Cause: RefusedFull, Detail: "this side has reached its limit of peers (Config.MaxPeers)"},
	wire.RefuseKind:         {Cause: RefusedKind, Detail: "one side takes messages and the other streams"},
	wire.RefuseNoPath:       {Cause: RefusedNoPath, Detail: "the path that this side was told to use cannot be set up"},
	wire.RefuseKeyMissing:   {Cause: RefusedKey, Detail: "the peer has no key: it uses plain text or TLS"},
	wire.RefuseKeyUnwanted:  {Cause: RefusedKey, Detail: "the peer has a key, and this side has none"},
	wire.RefuseKeyWrong:     {Cause: RefusedKey, Detail: "the peer's first key is not one of this side's"},
	wire.RefuseTLSMissing:   {Cause: RefusedTLS, Detail: "the peer does not use TLS"},
	wire.RefuseTLSUnwanted:  {Cause: RefusedTLS, Detail: "the peer uses TLS, and this side has no certificates"},
}

// refuse answers an Open or an Accept. The answer is signed with key, unless that is nil.
func (e *Engine) refuse(to packet.Addr, id wire.SessionID, key *seal.Key, code wire.Refusal) {
	e.sendControl(to, wire.TypeRefuse, id, key, []byte{byte(code)})
}

// turnAway refuses an opening, and tells the application.
func (e *Engine) turnAway(to packet.Addr, opener wire.SessionID, key *seal.Key, code wire.Refusal) {
	e.refuse(to, opener, key, code)
	refusal := refusalOf[code]
	refusal.Peer = to.Remote
	e.noteRefusal(opener, refusal)
}

// refusedMemory is how many refused openings are remembered, at least. Each repeats for about a second.
const refusedMemory = 1024

// refusedOpenings tells an opening's repeats from new ones, in bounded memory.
type refusedOpenings struct{ recent, older map[wire.SessionID]bool }

func (r *refusedOpenings) add(id wire.SessionID) (isNew bool) {
	isNew = !r.recent[id] && !r.older[id]
	if r.recent == nil || len(r.recent) >= refusedMemory {
		r.older, r.recent = r.recent, map[wire.SessionID]bool{}
	}
	r.recent[id] = true
	return isNew
}

// noteRefusal leaves out the repeats of an opening.
func (e *Engine) noteRefusal(peerID wire.SessionID, refusal Refusal) {
	if e.config.Refused != nil && e.refused.add(peerID) {
		e.config.Refused(refusal)
	}
}
