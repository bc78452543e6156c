package seal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/flynn/noise"

	"github.com/srcp/srcp/internal/protocol/wire"
)

var suite = noise.NewCipherSuite(noise.DH25519, noise.CipherAESGCM, noise.HashSHA256)

// Secrets are what an opening agrees on: one for each direction.
type Secrets struct{ Send, Receive [KeySize]byte }

// Opening is the opener's half of a handshake.
type Opening struct {
	// Hello goes in the TypeOpen packet.
	Hello  []byte
	key    *Key
	opener wire.SessionID
	state  *noise.HandshakeState
}

// Open starts a handshake for the opener's session id.
func (k *Key) Open(opener wire.SessionID, random io.Reader) (*Opening, error) {
	state, err := k.handshake(opener, true, random)
	if err != nil {
		return nil, err
	}
	hello, _, _, err := state.WriteMessage(nil, nil)
	return &Opening{hello, k, opener, state}, err
}

// Finish reads the answer. After an error the Opening can take another.
func (o *Opening) Finish(answer []byte) (Secrets, error) {
	_, send, receive, err := o.state.ReadMessage(nil, answer)
	if err != nil {
		return Secrets{}, errors.Join(err, o.rewind())
	}
	return Secrets{send.UnsafeKey(), receive.UnsafeKey()}, nil
}

// rewind makes the same Hello again, because package noise does not undo every
// failed read: a low-order public key stays in its transcript.
func (o *Opening) rewind() error {
	again, err := o.key.Open(o.opener, bytes.NewReader(o.state.LocalEphemeral().Private))
	if err == nil {
		o.state = again.state
	}
	return err
}

// Answer is the accepting side's whole handshake. The answer goes in the
// TypeAccept packet.
func (k *Key) Answer(opener wire.SessionID, hello []byte, random io.Reader) (answer []byte, s Secrets, err error) {
	state, err := k.handshake(opener, false, random)
	if err != nil {
		return nil, s, err
	}
	if _, _, _, err = state.ReadMessage(nil, hello); err != nil {
		return nil, s, err
	}
	answer, receive, send, err := state.WriteMessage(nil, nil)
	if err != nil {
		return nil, s, err
	}
	return answer, Secrets{send.UnsafeKey(), receive.UnsafeKey()}, nil
}

func (k *Key) handshake(opener wire.SessionID, initiator bool, random io.Reader) (*noise.HandshakeState, error) {
	return noise.NewHandshakeState(noise.Config{
		CipherSuite:           suite,
		Random:                random,
		Pattern:               noise.HandshakeNN,
		Initiator:             initiator,
		Prologue:              binary.BigEndian.AppendUint64([]byte("srcp 1"), uint64(opener)),
		PresharedKey:          k.noise,
		PresharedKeyPlacement: 0,
	})
}
