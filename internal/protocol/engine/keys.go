package engine

import (
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file moves sessions from one shared key to another. Their own secrets stay as they are.

const (
	// challengesBeforeClosing is how many Challenges a peer may acknowledge without showing a key in
	// place of one that we have removed. They take 3 s, in which it may read the same change of keys.
	challengesBeforeClosing = 32
	// challengesWhileValid is how many it gets while the session's key is still accepted.
	challengesWhileValid = 4

	keyRemoved = "the session's key has been removed, and the peer holds none of the others"
)

// SetKeys replaces Config.Keys, which must not be or become nil.
func (e *Engine) SetKeys(now Time, keys seal.Ring) {
	e.applyDeferredAck()
	e.config.Keys = keys
	for _, s := range e.all() {
		switch {
		case s.state == stateOpen:
			// A peer that has ever challenged gets new proofs, so that its Stats show the new key.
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

// keepsChallenging reports whether to send a Challenge, when none so far has brought a key of ours.
// After too many it gives up, and closes the session if that is suspended.
func (s *Session) keepsChallenging(now Time) bool {
	c := &s.trust.checks[server]
	switch c.ignored++; {
	case !s.Suspended() && c.ignored > challengesWhileValid:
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
