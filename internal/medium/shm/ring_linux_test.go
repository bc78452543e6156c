package shm

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testkit"
)

var must = testkit.Must

// shared returns one side's memory as each side maps it.
func shared(t *testing.T) (own, view memory, fd int) {
	own, fd, err := newMemory(smallRing)
	must(t, err)
	view, err = openMemory(fd)
	must(t, err)
	t.Cleanup(func() {
		own.unmap()
		view.unmap()
		_ = unix.Close(fd)
	})
	return own, view, fd
}

func newRing(t *testing.T, start uint32) (*writer, *reader) {
	a, viewOfA, _ := shared(t)
	b, viewOfB, _ := shared(t)
	r := &reader{own: b, peer: viewOfA, tail: start}
	r.release()
	return &writer{own: a, peer: viewOfB, head: start, tail: start, cleared: start}, r
}

func TestFramesArriveWholeAndInOrder(t *testing.T) {
	// The positions wrap early on.
	w, r := newRing(t, 1<<32-3*smallRing)
	random, source := rand.New(rand.NewPCG(1, 2)), rand.NewChaCha8([32]byte{})
	var waiting [][]byte
	for sent, received := uint32(0), uint32(0); received < 20_000; {
		for range random.IntN(40) {
			room := w.reserve(1 + random.IntN(1<<random.IntN(15)))
			if room == nil {
				break
			}
			_, _ = source.Read(room)
			waiting = append(waiting, bytes.Clone(room))
			w.commit(sent)
			sent++
		}
		for range random.IntN(40) {
			id, packets, err := r.next()
			if must(t, err); packets == nil && len(waiting) == 0 {
				break
			}
			if len(waiting) == 0 || id != received || !bytes.Equal(packets, waiting[0]) {
				t.Fatalf("frame %d of %d came as %d, with %d bytes", received, sent, id, len(packets))
			}
			waiting, received = waiting[1:], received+1
		}
		r.release()
	}
}

func TestNoiseLeadsNeitherSideOutOfItsRing(t *testing.T) {
	w, r := newRing(t, 0)
	random, refused := rand.New(rand.NewPCG(3, 4)), 0
	for range 100_000 {
		size := []uint32{random.Uint32(), random.Uint32N(2 * maxFrame), wrapMark}[random.IntN(3)]
		w.own.word(w.own.offset(r.tail)).Store(w.own.lap(r.tail)<<lapShift | size)
		_, packets, err := r.next()
		if len(packets) > maxFrame || r.tail%frameAlign != 0 {
			t.Fatalf("a frame of %d bytes led to %d", len(packets), r.tail)
		}
		if errors.Is(err, errBadFrame) {
			refused++
		}
		r.own.word(consumedOffset).Store([]uint32{random.Uint32(), w.head - random.Uint32N(smallRing)}[random.IntN(2)])
		if w.reserve(1+random.IntN(w.maxFrame())) != nil {
			w.commit(0)
		}
	}
	if refused == 0 {
		t.Error("no frame was refused")
	}
}

func TestARingThatIsLeftFullIsReadOnce(t *testing.T) {
	w, r := newRing(t, 0)
	for at := uint32(0); at < smallRing; at += frameAlign {
		w.own.word(w.own.offset(at)).Store(frameAlign - frameHeader)
	}
	for range smallRing/frameAlign + 1 {
		if _, _, err := r.next(); errors.Is(err, errBadFrame) {
			return
		}
	}
	t.Error("the reader has begun a second lap")
}

func TestThePeerCannotChangeOurMemory(t *testing.T) {
	_, view, fd := shared(t)
	_, mapErr := unix.Mmap(fd, 0, ringOffset, unix.PROT_WRITE, unix.MAP_SHARED)
	_, writeErr := unix.Pwrite(fd, []byte{1}, 0)
	for how, err := range map[string]error{
		"mapping": mapErr, "writing": writeErr, "unprotecting": unix.Mprotect(view, unix.PROT_WRITE), "truncating": unix.Ftruncate(fd, 0),
		"punching": unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, ringOffset),
	} {
		if err == nil {
			t.Errorf("%s worked", how)
		}
	}
}

func TestMemoryThatCouldFaultIsRefused(t *testing.T) {
	const size = ringOffset + smallRing
	for name, c := range map[string]struct {
		size, allocated int64
		seals           int
		sound           bool
	}{
		"sound":      {size, size, seals, true},
		"shrinkable": {size, size, seals &^ unix.F_SEAL_SHRINK, false},
		"punchable":  {size, size, seals &^ unix.F_SEAL_FUTURE_WRITE, false},
		"sparse":     {size, ringOffset, seals, false},
		"short":      {ringOffset, ringOffset, seals, false},
	} {
		fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
		must(t, err)
		must(t, errors.Join(unix.Ftruncate(fd, c.size), unix.Fallocate(fd, 0, 0, c.allocated)))
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, c.seals)
		must(t, err)
		m, err := openMemory(fd)
		if m.unmap(); (err == nil) != c.sound {
			t.Errorf("%s: %v", name, err)
		}
		must(t, unix.Close(fd))
	}
}
