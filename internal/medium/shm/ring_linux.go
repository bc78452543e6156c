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
	clearAhead  = 6 * frameAlign
	// maxFrame is the most bytes of packets. A reader can start on one while the next is written.
	maxFrame = 32 << 10
	// wrapMark in place of a size says that the next frame is at the start of the ring.
	wrapMark = 1<<lapShift - 1
	// The top of the size's word counts the writer's laps of the ring. Without that, a ring that
	// a peer had left full of frames would keep the reader going round for ever.
	lapShift = 24
)

var errBadFrame = errors.New("the peer wrote an impossible frame")

func frameSpan(size uint32) uint32 { return (frameHeader + size + frameAlign - 1) &^ (frameAlign - 1) }

// writer fills our ring. Positions count bytes, modulo 2³².
type writer struct {
	own, peer memory
	// head is where the next frame goes, and tail how far the peer had read when we last looked.
	// Every place from head up to cleared at which a frame could start has a size of zero.
	head, tail, cleared uint32
	// size is that of the reserved frame.
	size uint32
	// draft is where a small one is built. That takes many reads and writes, each of which
	// could lose its cache line to the polling reader.
	draft [1 << 10]byte
}

// maxFrame leaves room in a small ring for several.
func (w *writer) maxFrame() int { return min(maxFrame, int(w.own.ringSize()/8)) }

// reserve returns room for a frame's packets, or nil.
func (w *writer) reserve(size int) []byte {
	span, skipped := frameSpan(uint32(size)), uint32(0)
	if left := w.own.left(w.head); span > left {
		skipped = left
	}
	// A peer that lies about its position can only lose its own packets.
	if most := w.own.ringSize() - (skipped + span + frameAlign); w.head-w.tail > most {
		if w.tail = w.peer.word(consumedOffset).Load(); w.head-w.tail > most {
			return nil
		}
	}
	if skipped > 0 {
		w.publish(wrapMark, skipped)
	}
	if w.size = uint32(size); size <= len(w.draft) {
		return w.draft[:size:size]
	}
	return w.own[w.own.offset(w.head)+frameHeader:][:size:size]
}

// commit publishes the reserved frame.
func (w *writer) commit(id uint32) {
	frame := w.own[w.own.offset(w.head):]
	if int(w.size) <= len(w.draft) {
		copy(frame[frameHeader:], w.draft[:w.size])
	}
	binary.NativeEndian.PutUint32(frame[4:], id)
	w.publish(w.size, frameSpan(w.size))
	// Taking these cache lines from the reader's core now spares the next frame the wait.
	for w.cleared-w.head < clearAhead && w.cleared-w.tail < w.own.ringSize() {
		w.clear()
	}
}

func (w *writer) publish(size, span uint32) {
	at, word := w.own.offset(w.head), w.own.lap(w.head)<<lapShift|size
	if w.head += span; int32(w.cleared-w.head) <= 0 {
		w.cleared = w.head
		w.clear()
	}
	w.own.word(at).Store(word)
}

func (w *writer) clear() {
	binary.NativeEndian.PutUint32(w.own[w.own.offset(w.cleared):], 0)
	w.cleared += frameAlign
}

// reader empties the peer's ring.
type reader struct {
	own, peer memory
	tail      uint32
}

func (r *reader) pending() bool { return r.peer.word(r.peer.offset(r.tail)).Load() != 0 }

// next returns a frame's packets, which stay in the ring until release, or none if that is empty.
func (r *reader) next() (id uint32, packets []byte, err error) {
	word := r.peer.word(r.peer.offset(r.tail)).Load()
	if word == r.peer.lap(r.tail)<<lapShift|wrapMark {
		r.tail += r.peer.left(r.tail)
		word = r.peer.word(ringOffset).Load()
	}
	if word == 0 {
		return 0, nil, nil
	}
	size := word - r.peer.lap(r.tail)<<lapShift
	if size == 0 || size > maxFrame || frameSpan(size) > r.peer.left(r.tail) {
		return 0, nil, errBadFrame
	}
	frame := r.peer[r.peer.offset(r.tail):]
	r.tail += frameSpan(size)
	return binary.NativeEndian.Uint32(frame[4:]), frame[frameHeader:][:size:size], nil
}

// release lets the peer reuse what has been read.
func (r *reader) release() { r.own.word(consumedOffset).Store(r.tail) }
