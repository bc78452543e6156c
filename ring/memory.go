package ring

import (
	"fmt"
	"reflect"
	"sync/atomic"
	"unsafe"
)

// maxSize keeps a count of entries within an int on 32-bit machines.
const maxSize = 1 << 30

// Layout says where the parts of a ring lie in its memory. The parts must be
// naturally aligned and should not overlap. For speed, give each of the three
// words a cache line of its own.
type Layout struct {
	Producer uint64 // byte offset of the producer's 32-bit index
	Consumer uint64 // byte offset of the consumer's 32-bit index
	Flags    uint64 // byte offset of the 32-bit flags, which the consumer writes
	Entries  uint64 // byte offset of the first entry
	Size     int    // number of entries, a power of two
}

// shared is a typed view of a ring's memory.
type shared[T any] struct {
	producer, consumer, flags *atomic.Uint32
	entries                   []T
	size                      uint32
}

func newShared[T any](mem []byte, l Layout) (shared[T], error) {
	if l.Size <= 0 || l.Size > maxSize || l.Size&(l.Size-1) != 0 {
		return shared[T]{}, fmt.Errorf("ring: size %d is not a power of two up to %d", l.Size, maxSize)
	}
	if t := reflect.TypeFor[T](); t.Size() == 0 || !isPlainData(t) {
		return shared[T]{}, fmt.Errorf("ring: entry type %v must consist of fixed-size numbers", t)
	}
	var words [3]*atomic.Uint32
	for i, offset := range [...]uint64{l.Producer, l.Consumer, l.Flags} {
		word, err := view[atomic.Uint32](mem, offset, 1)
		if err != nil {
			return shared[T]{}, err
		}
		words[i] = &word[0]
	}
	entries, err := view[T](mem, l.Entries, l.Size)
	if err != nil {
		return shared[T]{}, err
	}
	return shared[T]{words[0], words[1], words[2], entries, uint32(l.Size)}, nil
}

// view returns the n values of type T that start at mem[offset].
func view[T any](mem []byte, offset uint64, n int) ([]T, error) {
	var zero T
	length := uint64(len(mem))
	if offset > length || (length-offset)/uint64(unsafe.Sizeof(zero)) < uint64(n) {
		return nil, fmt.Errorf("ring: %d of %T at offset %d do not fit in %d bytes", n, zero, offset, length)
	}
	first := unsafe.Pointer(&mem[offset])
	if uintptr(first)%unsafe.Alignof(zero) != 0 {
		return nil, fmt.Errorf("ring: offset %d is misaligned for %T", offset, zero)
	}
	return unsafe.Slice((*T)(first), n), nil
}

// isPlainData reports whether every bit pattern is a valid t, of the same width
// in every process. A pointer in an entry would let the other side aim it anywhere.
func isPlainData(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64,
		reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64,
		reflect.Float32, reflect.Float64:
		return true
	case reflect.Array:
		return isPlainData(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !isPlainData(field.Type) {
				return false
			}
		}
		return true
	default:
		return false
	}
}
