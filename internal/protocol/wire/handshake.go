package wire

import "encoding/binary"

// PieceFlags say who sent a Piece, and what it asks.
type PieceFlags uint8

const (
	// FromClient marks the pieces of the side that is the TLS client.
	FromClient PieceFlags = 1 << iota
	// Repeat asks the server for all its bytes that are not acknowledged.
	Repeat
	// Continue asks for an acknowledgement, since the sender has further bytes waiting.
	Continue
)

// Piece is the body of TypeHandshake and TypeRenewal packets: some of a TLS handshake's
// bytes, and an acknowledgement of those in the other direction.
type Piece struct {
	Flags PieceFlags
	// Serial numbers a client's handshakes within a session. That of an opening is zero.
	Serial uint32
	// Received is the offset below which every byte has arrived.
	Received uint32
	// Offset is that of Bytes.
	Offset uint32
	Bytes  []byte
}

// PieceSize is the size of a Piece without Bytes.
const PieceSize = 13

// Append adds the body to b.
func (p *Piece) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint32(append(b, byte(p.Flags)), p.Serial)
	b = binary.BigEndian.AppendUint32(b, p.Received)
	return append(binary.BigEndian.AppendUint32(b, p.Offset), p.Bytes...)
}

// Parse reads body into p.
func (p *Piece) Parse(body []byte) error {
	if len(body) < PieceSize {
		return ErrMalformed
	}
	field := binary.BigEndian.Uint32
	*p = Piece{PieceFlags(body[0]), field(body[1:]), field(body[5:]), field(body[9:]), body[PieceSize:]}
	return nil
}

// Proof shows that a session's peer holds one shared key. The body of a TypeProof packet is a series of them.
type Proof [16]byte

// MaxProofs is the most in a packet, and so the most keys that an endpoint can hold.
const MaxProofs = 16

// ParseProofs reads the body of a TypeProof packet.
func ParseProofs(body []byte) ([]Proof, error) {
	const size = len(Proof{})
	if len(body)%size != 0 || len(body) > MaxProofs*size {
		return nil, ErrMalformed
	}
	proofs := make([]Proof, len(body)/size)
	for i := range proofs {
		proofs[i] = Proof(body[i*size:])
	}
	return proofs, nil
}
