package engine

import (
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file moves sessions from one shared key to another. Their own secrets stay as they are.

const (
	// A peer gets so many challenges, once it has acknowledged them, to show a key in place of one that
	// we have removed. That is 3 s, in which it may be about to read the same change.
	challengesBeforeClosing = 32
	// It gets so many while the session's key is still good.
	challengesOnTheOffChance = 4

	keyRemoved = "the session's key has been removed, and the peer holds none of the others"
)

// SetKeys replaces Config.Keys, which must not be or become nil.
func (e *Engine) SetKeys(now Time, keys seal.Ring) {
	e.applyDeferredAck()
	e.config.Keys = keys
	for _, s := range e.all() {
		switch {
		case s.state == stateOpen:
			// Its Stats then show when a host that was behind has caught up.
			s.trust.challenged = s.trust.wantsProofs
			s.reviewKey(now)
		case s.state == stateOpening && !s.opening.answered() && keys.Index(s.opening.key) != 0:
			s.reopen(now)
		}
	}
}

// signer returns the key for a packet to a peer that has used key, which may be nil. Once
// that has been removed here, the peer may well have removed it too.
func (e *Engine) signer(key *seal.Key) *seal.Key {
	if key != nil && e.config.Keys.Index(key) < 0 {
		return e.config.Keys.First()
	}
	return key
}

// reviewKey asks the peer for its keys, unless the session rests on our first. In an orderly
// rotation it so moves to the new key before the old one goes.
func (s *Session) reviewKey(now Time) {
	c := &s.trust.checks[server]
	switch s.engine.config.Keys.Index(s.trust.key) {
	case -1:
		if s.touch(); c.validUntil == Never {
			c.settle(Never, Never)
			s.demandProof(server)
		}
		return
	case 0:
		c.settle(Never, Never)
	default:
		c.settle(now.Add(s.engine.spread()), Never)
	}
	s.tookProof(now)
}

// keepsChallenging follows a Challenge that has brought no key of ours, or comes before the first.
func (s *Session) keepsChallenging(now Time) bool {
	c := &s.trust.checks[server]
	switch c.ignored++; {
	case !s.Suspended() && c.ignored > challengesOnTheOffChance:
		c.settle(Never, Never)
	case c.ignored > challengesBeforeClosing:
		s.distrust(now, ErrKey, keyRemoved)
	default:
		return true
	}
	return false
}

func (s *Session) sendProofs(now Time) {
	var proofs []byte
	side := s.packer.cipher.Binding().Ours
	for _, key := range s.engine.config.Keys {
		proof := key.Prove(side)
		proofs = append(proofs, proof[:]...)
	}
	s.sendOnKernelLane(now, wire.TypeProof, proofs)
}

func (s *Session) receiveProofs(now Time, a *arrival) error {
	proofs, err := wire.ParseProofs(a.body())
	if err != nil || s.trust == nil || s.trust.key == nil {
		return ErrProtocol
	}
	c := &s.trust.checks[server]
	if s.state != stateOpen {
		return nil
	}
	if key := s.engine.config.Keys.Proven(s.packer.cipher.Binding().Theirs, proofs); key != nil {
		s.trust.key = key
		c.settle(Never, Never)
		s.tookProof(now)
	}
	return nil
}
