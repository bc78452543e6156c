package seal

import (
	"crypto/hmac"
	"crypto/sha256"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// Binding ties a proof or a TLS handshake to one session, and each side's part to that side.
// Someone who stands between two sessions cannot pass it from one to the other.
type Binding struct{ Ours, Theirs []byte }

// Binding returns the session's. It reveals nothing of its secrets.
func (c *Cipher) Binding() Binding {
	const label = "srcp 1 binding"
	return Binding{derive(c.secrets.Send[:], label), derive(c.secrets.Receive[:], label)}
}

// Prove returns what only a holder of the key can make of one side of a Binding.
func (k *Key) Prove(side []byte) wire.Proof {
	mac := hmac.New(sha256.New, k.proof)
	mac.Write(side)
	return wire.Proof(mac.Sum(nil))
}

// Proven returns the first key in the ring for which there is a proof of side, or nil.
func (r Ring) Proven(side []byte, proofs []wire.Proof) *Key {
	for _, key := range r {
		want := key.Prove(side)
		for _, proof := range proofs {
			if hmac.Equal(want[:], proof[:]) {
				return key
			}
		}
	}
	return nil
}
