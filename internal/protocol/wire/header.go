// Package wire encodes and decodes SRCP packets, as docs/protocol.md defines them.
//
// Encoders append to a slice that has room, so that a packet is built where it
// is sent from. Decoders check every length, and what they return points into
// their input.
package wire

import (
	"encoding/binary"
	"errors"
)

// Version is the first byte of every packet: the mark 0xC in the high four bits
// and the format's version in the low four. bpf/steer.c matches on it.
const Version = 0xC1

// Sizes of a packet's fixed parts, in bytes.
const (
	HeaderSize   = 16
	ChecksumSize = 4  // the trailer without a key
	TagSize      = 16 // the trailer with one
)

// ErrMalformed is returned for bytes that are not a packet of this version.
var ErrMalformed = errors.New("malformed packet")

// SessionID is the random name under which one side knows a session.
type SessionID uint64

// Type says what follows the header.
type Type uint8

// The packet types.
const (
	TypeData Type = iota
	TypeProbe
	TypeEcho
	TypeClose
	TypeOpen
	TypeAccept
	TypeRetry
	TypeRefuse
	TypeReset
	// TypeOffer is only for a peer that has set the flag SharedMemory, or sent an Offer.
	TypeOffer
	// TypeHandshake is only for an opening that has asked for TLS, and TypeRenewal for its session.
	TypeHandshake
	TypeRenewal
	// TypeProof only answers the flag Challenge.
	TypeProof
)

// InSession reports whether packets of this type are numbered, and sealed with
// a session's keys rather than signed with the shared one.
func (t Type) InSession() bool { return t <= TypeClose || t >= TypeOffer && t != TypeHandshake }

const (
	viaKernelBit = 0x80
	keyedBit     = 0x40
	typeMask     = 0x3f
)

// Header starts every packet.
type Header struct {
	Type Type
	// ViaKernel makes the receiver's XDP program leave the packet to the kernel.
	ViaKernel bool
	// Keyed packets end in a tag instead of a checksum.
	Keyed bool
	// Length is that of the whole packet.
	Length  int
	Session SessionID
	Number  Low
}

// TrailerSize is the size of the checksum or tag that ends the packet.
func (h *Header) TrailerSize() int {
	if h.Keyed {
		return TagSize
	}
	return ChecksumSize
}

// Put writes the header to the start of packet.
func (h *Header) Put(packet []byte) {
	bits := byte(h.Type)
	if h.ViaKernel {
		bits |= viaKernelBit
	}
	if h.Keyed {
		bits |= keyedBit
	}
	_ = packet[HeaderSize-1]
	packet[0], packet[1] = Version, bits
	binary.BigEndian.PutUint16(packet[2:], uint16(h.Length))
	binary.BigEndian.PutUint64(packet[4:], uint64(h.Session))
	binary.BigEndian.PutUint32(packet[12:], uint32(h.Number))
}

// Parse reads the header at the start of b. The rest of the packet need not be
// there: ICMP quotes only its beginning.
func (h *Header) Parse(b []byte) error {
	if len(b) < HeaderSize || b[0] != Version {
		return ErrMalformed
	}
	h.Type = Type(b[1] & typeMask)
	h.ViaKernel = b[1]&viaKernelBit != 0
	h.Keyed = b[1]&keyedBit != 0
	h.Length = int(binary.BigEndian.Uint16(b[2:]))
	h.Session = SessionID(binary.BigEndian.Uint64(b[4:]))
	h.Number = Low(binary.BigEndian.Uint32(b[12:]))
	if h.Type > TypeProof || h.Length < HeaderSize+h.TrailerSize() {
		return ErrMalformed
	}
	return nil
}

// Body returns what lies between the header and the trailer of a whole packet.
func (h *Header) Body(packet []byte) []byte {
	return packet[HeaderSize : h.Length-h.TrailerSize()]
}

// Low is the low 32 bits of a counter that both sides keep in 64.
type Low uint32

// Expand returns the value closest to near whose low bits are low.
func Expand[T ~int64](low Low, near T) T {
	return near + T(int32(low-Low(near)))
}
