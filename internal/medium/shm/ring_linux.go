package shm

import (
	"encoding/binary"
	"errors"
)

// A frame is its size, the id of a Binding, and one or more packets. The reader polls the
// size itself, which saves it a cache miss on a separate index. So before the writer
// publishes a frame, it zeroes the size of the next.
const (
	frameHeader = 8
	frameAlign  = 64
	// maxFrame is the most bytes of packets. A reader can start on one while the next is written.
	maxFrame = 36 << 10
	// wrapMark in place of a size says that the next frame is at the start of the ring.
	wrapMark = 1<<32 - 1
)

// MaxInFlight is how many bytes of one session's packets are sure to fit a ring.
const MaxInFlight = ringSize - maxFrame - ringSize/16

var errBadFrame = errors.New("the peer wrote an impossible frame")

func frameSpan(size uint32) uint32 { return (frameHeader + size + frameAlign - 1) &^ (frameAlign - 1) }

func offsetOf(position uint32) uint32 { return ringOffset + position%ringSize }

// writer fills our ring. Positions count bytes, modulo 2³².
type writer struct {
	own, peer memory
	// head is where the next frame goes, and tail how far the peer had read when we last looked.
	head, tail uint32
	reserved   uint32
}

// reserve returns room for a frame's packets, or nil.
func (w *writer) reserve(size int) []byte {
	span, skipped := frameSpan(uint32(size)), uint32(0)
	if left := ringSize - w.head%ringSize; span > left {
		skipped = left
	}
	// A peer that lies about its position can only lose its own packets.
	if most := ringSize - (skipped + span + frameAlign); w.head-w.tail > most {
		if w.tail = w.peer.word(consumedOffset).Load(); w.head-w.tail > most {
			return nil
		}
	}
	if skipped > 0 {
		w.publish(wrapMark, skipped)
	}
	w.reserved = uint32(size)
	return w.own[offsetOf(w.head)+frameHeader:][:size:size]
}

func (w *writer) commit(id uint32) {
	binary.NativeEndian.PutUint32(w.own[offsetOf(w.head)+4:], id)
	w.publish(w.reserved, frameSpan(w.reserved))
}

func (w *writer) publish(size, span uint32) {
	at := offsetOf(w.head)
	w.head += span
	binary.NativeEndian.PutUint32(w.own[offsetOf(w.head):], 0)
	w.own.word(at).Store(size)
}

// reader empties the peer's ring.
type reader struct {
	own, peer memory
	tail      uint32
}

func (r *reader) pending() bool { return r.peer.word(offsetOf(r.tail)).Load() != 0 }

// next copies a frame's packets to room, which must hold maxFrame. It returns none if the ring is empty.
func (r *reader) next(room []byte) (id uint32, packets []byte, err error) {
	size := r.peer.word(offsetOf(r.tail)).Load()
	if size == wrapMark {
		r.tail += ringSize - r.tail%ringSize
		size = r.peer.word(ringOffset).Load()
	}
	if size == 0 {
		return 0, nil, nil
	}
	if size > maxFrame || frameSpan(size) > ringSize-r.tail%ringSize {
		return 0, nil, errBadFrame
	}
	frame := r.peer[offsetOf(r.tail):]
	r.tail += frameSpan(size)
	copy(room, frame[frameHeader:][:size])
	return binary.NativeEndian.Uint32(frame[4:]), room[:size:size], nil
}

// release lets the peer reuse what has been read.
func (r *reader) release() { r.own.word(consumedOffset).Store(r.tail) }
