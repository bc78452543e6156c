package seal

import "slices"

// Ring is the keys that an endpoint accepts. The first opens its sessions. It is nil without any.
type Ring []*Key

// NewRing prepares shared keys for use.
func NewRing[Secret ~[]byte](secrets ...Secret) (Ring, error) {
	var ring Ring
	for _, secret := range secrets {
		key, err := NewKey(secret)
		if err != nil {
			return nil, err
		}
		ring = append(ring, key)
	}
	return ring, nil
}

// First returns the key that opens sessions, or nil for a nil Ring.
func (r Ring) First() *Key {
	if r == nil {
		return nil
	}
	return r[0]
}

// Index returns the place of a key that equals k, or -1.
func (r Ring) Index(k *Key) int {
	return slices.IndexFunc(r, func(held *Key) bool { return slices.Equal(held.noise, k.noise) })
}

// Signer returns the key that signed packet, or nil.
func (r Ring) Signer(packet []byte) *Key {
	for _, key := range r {
		if key.Signed(packet) {
			return key
		}
	}
	return nil
}
