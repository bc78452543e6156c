package shm

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net"
)

// network keeps the messages on a link's socket apart.
const network = "unixpacket"

// token is a random name or secret.
type token [16]byte

func newToken() (t token) {
	_, _ = rand.Read(t[:]) // It never fails.
	return t
}

func (t token) before(other token) bool { return bytes.Compare(t[:], other[:]) < 0 }

// address is abstract, so it belongs to one network namespace, and goes with its process.
func (t token) address() *net.UnixAddr {
	return &net.UnixAddr{Net: network, Name: fmt.Sprintf("@srcp/shm/%x", t[:])}
}

// offer travels inside a session. Whoever knows its secrets is therefore that session's peer.
type offer struct {
	// Name is where the sender listens.
	Name token
	// Call is what the receiver must show there, and Answer what it will be shown.
	Call, Answer token
	// From and To are the session's ports as the sender sees them. They differ behind a relay, which must not be bypassed.
	From, To uint16
}

// kind is the first byte of a message on a link's socket.
type kind uint8

const (
	// kindWake is the whole message.
	kindWake kind = iota
	// kindHello opens a link, with a Call. kindMemory then carries each side's descriptor.
	kindHello
	kindMemory
	// kindBind has a Call, kindConfirm the Answer, and kindReady says that the Answer was right.
	kindBind
	kindConfirm
	kindReady
)

type message struct {
	Kind   kind
	ID     uint32
	Secret token
}

// messageSize is that of an encoded message.
const messageSize = 21

func encode[T offer | message](value T) []byte {
	b, _ := binary.Append(nil, binary.BigEndian, value) // Both have a fixed size.
	return b
}

// decode ignores further bytes, which a later version may add.
func decode[T offer | message](b []byte) (value T, ok bool) {
	_, err := binary.Decode(b, binary.BigEndian, &value)
	return value, err == nil
}
