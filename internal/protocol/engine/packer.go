package engine

import (
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// packer numbers a session's outgoing packets, and writes their headers and trailers.
type packer struct {
	peerID wire.SessionID
	// cipher is nil without a key. It opens the peer's packets too.
	cipher *seal.Cipher
	// last is the number of the last packet sent, and medium what carried it.
	last   number
	medium packet.Medium
}

// establish takes what the opening has settled.
func (k *packer) establish(t parameters) { k.peerID, k.cipher = t.peerID, t.cipher }

func (k *packer) forgetKeys() { k.cipher = nil }

func (k *packer) keyed() bool { return k.cipher != nil }

// overhead is the size of a packet with an empty body.
func (k *packer) overhead() int {
	if k.keyed() {
		return wire.HeaderSize + wire.TagSize
	}
	return wire.HeaderSize + wire.ChecksumSize
}

// header is that of the next packet.
func (k *packer) header(kind wire.Type, lane packet.Lane, size int) wire.Header {
	return wire.Header{
		Type: kind, ViaKernel: lane == packet.Kernel, Keyed: k.keyed(),
		Length: size, Session: k.peerID, Number: wire.Low(k.last + 1),
	}
}

// start writes that header to b, which uses up its number.
func (k *packer) start(b []byte, h *wire.Header) {
	h.Put(b)
	k.last++
}

// protect ends the packet from start with its checksum or tag.
func (k *packer) protect(b []byte) {
	if k.cipher == nil {
		wire.PutChecksum(b)
	} else {
		k.seal(b, k.last)
	}
}

func (k *packer) seal(b []byte, n number) {
	if k.cipher.Seal(b, int64(n)) != nil {
		// Lose the packet rather than send it in the clear.
		clear(b)
	}
}

// commit queues the packets that were built in the route's memory.
func (k *packer) commit(route packet.Route) packet.Medium {
	k.medium = route.Commit()
	return k.medium
}

// fillData ends the packet b, numbered n, with the bytes of payload and its protection.
func (k *packer) fillData(b []byte, n number, payload span, o *sender, uncopied []byte) {
	end := len(b) - k.overhead() + wire.HeaderSize
	start := end - payload.size()
	from, rest := payload.start, b[start:end]
	if k.cipher != nil {
		for len(rest) > 0 {
			copied := copy(rest, o.view(from, uncopied))
			from, rest = from+position(copied), rest[copied:]
		}
		k.seal(b, n)
		return
	}
	sum := wire.StartChecksum(b[:start])
	for len(rest) > 0 {
		part := o.view(from, uncopied)
		part = part[:min(len(part), len(rest))]
		sum = sum.Copy(rest, part)
		from, rest = from+position(len(part)), rest[len(part):]
	}
	sum.Put(b)
}

// body returns the empty body of a packet from begin, to append to.
func body(b []byte) []byte { return b[wire.HeaderSize:wire.HeaderSize] }
