package crc

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"
)

// The source is mapped, as a peer's ring is, so the race detector leaves it alone.
func TestSnapshotSumsWhatItStores(t *testing.T) {
	src, err := unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	stop, stopped := make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(stopped)
		for random := rand.New(rand.NewPCG(1, 2)); len(stop) == 0; {
			src[random.IntN(len(src))]++
		}
	}()
	dst := make([]byte, len(src))
	for i := 0; i < 300_000 && !t.Failed(); i++ {
		size := i % len(src)
		if Snapshot(7, dst, src[:size]) != crc32.Update(7, castagnoli, dst[:size]) {
			t.Errorf("the sum of %d bytes is not that of their copy", size)
		}
	}
	stop <- struct{}{}
	<-stopped
	if Snapshot(0, dst, src[:4001]); string(dst[:4001]) != string(src[:4001]) {
		t.Error("the copy differs")
	}
	_ = unix.Munmap(src)
}
