package ring_test

import (
	"encoding/binary"
	"math"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/srcp/srcp/ring"
)

const (
	producerAt, consumerAt, flagsAt, entriesAt = 0, 64, 128, 192

	guardBytes = 64
)

type fataler interface{ Fatalf(string, ...any) }

type fixture struct {
	*ring.Producer[uint64]
	*ring.Consumer[uint64]
	mem []byte
}

func layout(size int) ring.Layout {
	return ring.Layout{Producer: producerAt, Consumer: consumerAt, Flags: flagsAt, Entries: entriesAt, Size: size}
}

func newFixture(t fataler, size int, start uint32) fixture {
	f := fixture{mem: make([]byte, entriesAt+8*size+guardBytes)}
	f.set(producerAt, start)
	f.set(consumerAt, start)
	var err error
	if f.Producer, err = ring.NewProducer[uint64](f.mem, layout(size)); err != nil {
		t.Fatalf("%v", err)
	}
	if f.Consumer, err = ring.NewConsumer[uint64](f.mem, layout(size)); err != nil {
		t.Fatalf("%v", err)
	}
	return f
}

func (f fixture) set(offset int, v uint32) { binary.NativeEndian.PutUint32(f.mem[offset:], v) }

func drawRing(t *rapid.T) (f fixture, size int, start uint32) {
	size = 1 << rapid.IntRange(0, 4).Draw(t, "log size")
	start = -rapid.Uint32Range(0, 20).Draw(t, "entries before the wrap")
	return newFixture(t, size, start), size, start
}

func TestBehavesAsAQueueAcrossTheWrap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, size, _ := drawRing(t)
		var pushed, published, popped, released int
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				for range rapid.IntRange(1, size+1).Draw(t, "n") {
					ok := f.Push(uint64(pushed))
					if want := pushed-released < size; ok != want {
						t.Fatalf("Push = %v, want %v", ok, want)
					}
					if ok {
						pushed++
					}
				}
			},
			"pop": func(t *rapid.T) {
				for range rapid.IntRange(1, size+1).Draw(t, "n") {
					got, ok := f.Pop()
					if ok != (popped < published) || ok && got != uint64(popped) {
						t.Fatalf("Pop = %d, %v with %d of %d popped", got, ok, popped, published)
					}
					if ok {
						popped++
					}
				}
			},
			"publish": func(*rapid.T) { f.Publish(); published = pushed },
			"release": func(*rapid.T) { f.Release(); released = popped },
			"": func(t *rapid.T) {
				if want := published - released; f.Backlog() != want || f.Pending() != (want > 0) {
					t.Fatalf("Backlog = %d, Pending = %v, want %d entries", f.Backlog(), f.Pending(), want)
				}
			},
		})
	})
}

func TestHostileIndicesStayWithinTheRing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, size, start := drawRing(t)
		nearby := rapid.Map(rapid.Int32Range(-40, 40), func(d int32) uint32 { return start + uint32(d) })
		var unreleased int
		t.Repeat(map[string]func(*rapid.T){
			"overwrite": func(t *rapid.T) {
				word := rapid.SampledFrom([]int{producerAt, consumerAt, flagsAt}).Draw(t, "word")
				f.set(word, rapid.OneOf(nearby, rapid.Uint32()).Draw(t, "value"))
			},
			"fill": func(t *rapid.T) {
				for n := 0; f.Push(math.MaxUint64); n++ {
					if n == 2*size { // the room last seen, and then a ringful
						t.Fatalf("Push never finds the ring full")
					}
				}
			},
			"drain": func(t *rapid.T) {
				for _, ok := f.Pop(); ok; _, ok = f.Pop() {
					if unreleased++; unreleased > size {
						t.Fatalf("popped %d entries from a ring of %d", unreleased, size)
					}
				}
			},
			"publish": func(*rapid.T) { f.Publish() },
			"release": func(*rapid.T) { f.Release(); unreleased = 0 },
			"": func(t *rapid.T) {
				if n := f.Backlog(); n < 0 || n > size {
					t.Fatalf("Backlog = %d in a ring of %d", n, size)
				}
				if slices.Max(f.mem[len(f.mem)-guardBytes:]) != 0 {
					t.Fatalf("wrote past the ring")
				}
			},
		})
	})
}

func TestConsumerAheadOfProducerCountsAsFull(t *testing.T) {
	f := newFixture(t, 8, 0)
	f.set(consumerAt, 1)
	if f.Push(1) {
		t.Error("Push trusted an impossible index")
	}
	f.set(consumerAt, 0)
	if !f.Push(1) {
		t.Error("Push did not recover with the index")
	}
}

func TestConcurrentSidesKeepOrder(t *testing.T) {
	const total = 100_000
	f := newFixture(t, 64, math.MaxUint32-total/2)
	go func() {
		for i := uint64(0); i < total; runtime.Gosched() {
			for i < total && f.Push(i) {
				i++
			}
			f.Publish()
		}
	}()
	for want := uint64(0); want < total; runtime.Gosched() {
		for got, ok := f.Pop(); ok; got, ok = f.Pop() {
			if got != want {
				t.Fatalf("got entry %d, want %d", got, want)
			}
			want++
		}
		f.Release()
	}
}

func TestNeedsWakeupIsBitZero(t *testing.T) {
	f := newFixture(t, 1, 0)
	for flags, want := range []bool{false, true, false, true} {
		if f.set(flagsAt, uint32(flags)); f.NeedsWakeup() != want {
			t.Errorf("flags %b: NeedsWakeup = %v", flags, !want)
		}
	}
}

func TestAConsumerAsksToBeWoken(t *testing.T) {
	f := newFixture(t, 4, 0)
	for _, needs := range []bool{true, false} {
		if f.SetNeedsWakeup(needs); f.NeedsWakeup() != needs {
			t.Errorf("the producer does not see %v", needs)
		}
	}
}

func TestBadLayoutsAreRefused(t *testing.T) {
	mem := make([]byte, entriesAt+8*8)
	if _, err := ring.NewProducer[uint64](mem, layout(8)); err != nil {
		t.Fatalf("an exact fit: %v", err)
	}
	for name, spoil := range map[string]func(*ring.Layout){
		"no entries":         func(l *ring.Layout) { l.Size = 0 },
		"negative size":      func(l *ring.Layout) { l.Size = math.MinInt },
		"not a power of two": func(l *ring.Layout) { l.Size = 6 },
		"too many entries":   func(l *ring.Layout) { l.Size = 16 },
		"entries overhang":   func(l *ring.Layout) { l.Entries += 8 },
		"entries misaligned": func(l *ring.Layout) { l.Entries -= 2 },
		"index misaligned":   func(l *ring.Layout) { l.Consumer++ },
		"index at the end":   func(l *ring.Layout) { l.Producer = uint64(len(mem)) },
		"offset overflows":   func(l *ring.Layout) { l.Flags = math.MaxUint64 - 3 },
	} {
		l := layout(8)
		spoil(&l)
		if _, err := ring.NewProducer[uint64](mem, l); err == nil {
			t.Errorf("%s: NewProducer accepted it", name)
		}
		if _, err := ring.NewConsumer[uint64](mem, l); err == nil {
			t.Errorf("%s: NewConsumer accepted it", name)
		}
	}
}

func accepts[T any]() bool {
	_, err := ring.NewConsumer[T](make([]byte, 1024), layout(1))
	return err == nil
}

func TestEntriesMustBePlainData(t *testing.T) {
	if !accepts[struct{ A [2]uint32 }]() {
		t.Error("refused a struct of numbers")
	}
	for name, accepted := range map[string]bool{
		"pointer":        accepts[*uint64](),
		"nested string":  accepts[struct{ A [1]string }](),
		"empty struct":   accepts[struct{}](),
		"variable width": accepts[int](),
	} {
		if accepted {
			t.Errorf("%s: accepted", name)
		}
	}
}
