package mpi

import (
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
	"sync"
	"unsafe"
)

// elementType identifies a layout in memory. Names play no part, so int matches int64 where
// it is as wide, and a defined type matches the one beneath it.
type elementType struct {
	// code is a reflect.Kind of fixed size, or else a hash with its top bit set.
	code uint32
	size uint32
}

const composite = 1 << 31

func (t elementType) String() string {
	if t.code&composite != 0 {
		return fmt.Sprintf("a %d-byte struct or array (layout %08x)", t.size, t.code)
	}
	return reflect.Kind(t.code).String()
}

// elements is a slice, seen as bytes.
type elements struct {
	bytes []byte
	of    elementType
}

// elementTypes maps each reflect.Type that can be sent to its elementType.
var elementTypes sync.Map

func elementsOf[T any](data []T) (elements, error) {
	goType := reflect.TypeFor[T]()
	cached, _ := elementTypes.Load(goType)
	t, ok := cached.(elementType)
	if !ok {
		var err error
		if t, err = describe(goType); err != nil {
			return elements{}, fmt.Errorf("mpi: %w: %v cannot be sent: %w", ErrType, goType, err)
		}
		elementTypes.Store(goType, t)
	}
	// T holds no pointers, so the collector has nothing to miss.
	return elements{unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*int(t.size)), t}, nil
}

func describe(t reflect.Type) (elementType, error) {
	if kind := fixedKind(t); kind != reflect.Invalid {
		return elementType{uint32(kind), uint32(t.Size())}, nil
	}
	hash := fnv.New32a()
	if err := writeLayout(hash, t); err != nil {
		return elementType{}, err
	}
	if t.Size() == 0 || uint64(t.Size()) >= composite {
		return elementType{}, fmt.Errorf("it takes %d bytes", t.Size())
	}
	return elementType{hash.Sum32() | composite, uint32(t.Size())}, nil
}

// fixedKind returns reflect.Invalid unless t is a number or a bool.
func fixedKind(t reflect.Type) reflect.Kind {
	wide := reflect.Kind(t.Size() / 8)
	switch kind := t.Kind(); {
	case kind == reflect.Int:
		return reflect.Int32 + wide
	case kind == reflect.Uint || kind == reflect.Uintptr:
		return reflect.Uint32 + wide
	case kind >= reflect.Bool && kind <= reflect.Complex128:
		return kind
	}
	return reflect.Invalid
}

func writeLayout(w io.Writer, t reflect.Type) error {
	switch kind := fixedKind(t); {
	case kind != reflect.Invalid:
		fmt.Fprint(w, kind)
	case t.Kind() == reflect.Array:
		fmt.Fprintf(w, "[%d]", t.Len())
		return writeLayout(w, t.Elem())
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			fmt.Fprintf(w, "{%d:", field.Offset)
			if err := writeLayout(w, field.Type); err != nil {
				return fmt.Errorf("field %s: %w", field.Name, err)
			}
		}
		fmt.Fprintf(w, "}%d", t.Size())
	default:
		return fmt.Errorf("%v holds a pointer; use Pack for slices, and []byte for strings", t)
	}
	return nil
}
