package wire

import "encoding/binary"

// Kind is what a session carries. Both sides must want the same.
type Kind uint8

// The kinds of session.
const (
	Messages Kind = iota
	Stream
)

// Cookie proves that an opener can receive at its address. It is the whole body
// of a TypeRetry packet.
type Cookie [16]byte

// ParseCookie reads the body of a TypeRetry packet.
func ParseCookie(body []byte) (Cookie, error) {
	if len(body) != len(Cookie{}) {
		return Cookie{}, ErrMalformed
	}
	return Cookie(body), nil
}

// Open is the body of a TypeOpen packet, whose header holds the opener's own
// session id. It is longer than any answer to it.
type Open struct {
	Kind Kind
	// TLS asks for a TLS handshake after the Accept.
	TLS        bool
	MaxMessage uint32
	// Cookie is zero until a TypeRetry packet gives one.
	Cookie Cookie
	// Handshake is the first Noise message, or empty without a key.
	Handshake []byte
}

const openSize = 5 + len(Cookie{})

// tlsBit shares a byte with the Kind, so that a peer which knows no TLS refuses the opening.
const tlsBit = 0x80

// Append adds the body to b.
func (o *Open) Append(b []byte) []byte {
	first := byte(o.Kind)
	if o.TLS {
		first |= tlsBit
	}
	b = binary.BigEndian.AppendUint32(append(b, first), o.MaxMessage)
	return append(append(b, o.Cookie[:]...), o.Handshake...)
}

// Parse reads body into o.
func (o *Open) Parse(body []byte) error {
	if len(body) < openSize {
		return ErrMalformed
	}
	*o = Open{Kind(body[0] &^ tlsBit), body[0]&tlsBit != 0, binary.BigEndian.Uint32(body[1:]), Cookie(body[5:]), body[openSize:]}
	return nil
}

// Accept is the body of a TypeAccept packet.
type Accept struct {
	// Session is the accepting side's id.
	Session    SessionID
	MaxMessage uint32
	// Handshake is the second Noise message, or empty without a key.
	Handshake []byte
}

const acceptSize = 12

// Append adds the body to b.
func (a *Accept) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(a.Session))
	return append(binary.BigEndian.AppendUint32(b, a.MaxMessage), a.Handshake...)
}

// Parse reads body into a.
func (a *Accept) Parse(body []byte) error {
	if len(body) < acceptSize {
		return ErrMalformed
	}
	*a = Accept{SessionID(binary.BigEndian.Uint64(body)), binary.BigEndian.Uint32(body[8:]), body[acceptSize:]}
	return nil
}

// Refusal says why an opening will not become a session. It is the whole body
// of a TypeRefuse packet.
type Refusal uint8

// The refusals.
const (
	// RefuseUnwanted answers a TypeAccept that no opening waits for.
	RefuseUnwanted Refusal = iota
	RefuseNotListening
	RefuseFull
	RefuseKind
	RefuseNoPath
	RefuseKeyMissing
	RefuseKeyUnwanted
	RefuseKeyWrong
	RefuseTLSMissing
	RefuseTLSUnwanted
)

// ParseRefusal reads the body of a TypeRefuse packet.
func ParseRefusal(body []byte) (Refusal, error) {
	if len(body) != 1 {
		return 0, ErrMalformed
	}
	return Refusal(body[0]), nil
}
