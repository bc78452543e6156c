package rpc

import (
	"encoding/binary"
	"time"
)

// version is that of docs/call-protocol.md.
const version = 1

const (
	// maxPayload keeps a frame within one batch of Ethernet packets. A small call waits for
	// at most one such frame of each large one.
	maxPayload = 60 << 10
	// maxName is the longest name of a method.
	maxName = 255
	// maxFrame allows for the longest header, a Call's, which has 23 bytes besides the name.
	maxFrame = maxPayload + maxName + 23
)

type kind uint8

const (
	// kindCall begins a call, and may hold data as kindData does.
	kindCall kind = iota + 1
	kindData
	kindCredit
	kindCancel
	kindFailure
)

// The first byte of a frame is its kind and these flags.
const (
	kindMask   = 0x0f
	flagBegins = 0x10
	flagLast   = 0x20
	flagNotRun = 0x40
)

// frame is one SRCP message.
type frame struct {
	kind kind
	id   uint64
	// These are for kindCall. A timeout of zero is none. name is set only by parse.
	version uint8
	timeout time.Duration
	name    []byte
	// begins is set if the payload starts a message of size bytes, and last if the sender has no more.
	begins, last bool
	size         uint32
	// limit is for kindCredit.
	limit uint64
	// These are for kindFailure, whose payload is the detail.
	code    code
	notRun  bool
	payload []byte
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

func (f *frame) append(b []byte, method string) []byte {
	b = append(b, byte(f.kind)|flagIf(f.begins, flagBegins)|flagIf(f.last, flagLast)|flagIf(f.notRun, flagNotRun))
	b = binary.BigEndian.AppendUint64(b, f.id)
	switch f.kind {
	case kindCall:
		b = binary.BigEndian.AppendUint64(append(b, version), uint64(f.timeout))
		b = append(append(b, byte(len(method))), method...)
	case kindCredit:
		b = binary.BigEndian.AppendUint64(b, f.limit)
	case kindFailure:
		b = append(b, byte(f.code))
	case kindData, kindCancel:
	}
	if f.begins {
		b = binary.BigEndian.AppendUint32(b, f.size)
	}
	return append(b, f.payload...)
}

// parse reports whether b is a frame. Of a call in another version it reads only the id.
func (f *frame) parse(b []byte) bool {
	if len(b) < 9 {
		return false
	}
	*f = frame{kind: kind(b[0] & kindMask), id: binary.BigEndian.Uint64(b[1:])}
	f.begins, f.last, f.notRun, b = b[0]&flagBegins != 0, b[0]&flagLast != 0, b[0]&flagNotRun != 0, b[9:]
	switch {
	case f.kind == kindCall && len(b) > 0 && b[0] != version:
		f.version = b[0]
		return true
	case f.kind == kindCall && len(b) >= 10 && len(b) >= 10+int(b[9]):
		end := 10 + int(b[9])
		f.version, f.timeout, f.name, b = version, time.Duration(binary.BigEndian.Uint64(b[1:])), b[10:end], b[end:]
	case f.kind == kindCredit && len(b) >= 8:
		f.limit, b = binary.BigEndian.Uint64(b), b[8:]
	case f.kind == kindFailure && len(b) >= 1:
		f.code, b = code(b[0]), b[1:]
	case f.kind != kindData && f.kind != kindCancel:
		return false
	}
	if f.begins {
		if len(b) < 4 {
			return false
		}
		f.size, b = binary.BigEndian.Uint32(b), b[4:]
	}
	f.payload = b
	return len(b) <= maxPayload
}

// cost is what a frame with data takes of its call's credit. The fixed part bounds a run of empty messages.
func cost(payload int) uint64 { return uint64(payload) + 64 }

// whole reports whether the frame is a call's only message, and all of it.
func (f *frame) whole() bool { return f.begins && f.last && int64(f.size) == int64(len(f.payload)) }
