package mpi

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// A packed slice starts with its type's code and size, and its length in bytes.
const packHeaderSize = 4 + 4 + 8

// Pack appends data to packed, so that slices of several types can travel as one message
// of bytes. The result is for Unpack in the same job, and not for storing.
func Pack[T any](packed []byte, data []T) ([]byte, error) {
	e, err := elementsOf(data)
	if err != nil {
		return packed, err
	}
	packed = binary.LittleEndian.AppendUint32(packed, e.of.code)
	packed = binary.LittleEndian.AppendUint32(packed, e.of.size)
	packed = binary.LittleEndian.AppendUint64(packed, uint64(len(e.bytes)))
	return append(packed, e.bytes...), nil
}

// Unpack returns a copy of the first slice in packed, and the rest of packed. After an
// error, rest is all of it.
func Unpack[T any](packed []byte) (data []T, rest []byte, err error) {
	want, err := elementsOf(data)
	if err != nil {
		return nil, packed, err
	}
	if len(packed) < packHeaderSize {
		return nil, packed, fmt.Errorf("mpi: no packed slice is left: %w", io.ErrUnexpectedEOF)
	}
	got := elementType{binary.LittleEndian.Uint32(packed), binary.LittleEndian.Uint32(packed[4:])}
	size, body := binary.LittleEndian.Uint64(packed[8:]), packed[packHeaderSize:]
	switch {
	case got != want.of:
		return nil, packed, fmt.Errorf("mpi: %w: %v was packed, not %v", ErrType, got, want.of)
	case size > uint64(len(body)):
		return nil, packed, fmt.Errorf("mpi: a packed slice is cut short: %w", io.ErrUnexpectedEOF)
	case size%uint64(got.size) != 0:
		return nil, packed, errors.New("mpi: these bytes did not come from Pack")
	}
	data = make([]T, size/uint64(got.size))
	into, _ := elementsOf(data)
	return data, body[copy(into.bytes, body):], nil
}
