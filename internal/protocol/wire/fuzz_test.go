package wire_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// fuzzBody checks that whatever parses is encoded as the same bytes again.
func fuzzBody(f *testing.F, kind wire.Type, seed []byte) {
	f.Add(seed)
	f.Add(seed[:len(seed)/2])
	f.Fuzz(func(t *testing.T, b []byte) {
		body, err := decodeBody(kind, b)
		if errors.Is(err, wire.ErrMalformed) {
			return
		}
		if kind == wire.TypeProbe {
			b = b[:wire.ProbeSize]
		}
		if again := encodeBody(body); err != nil || !bytes.Equal(again, b) {
			t.Fatalf("%x becomes %x, %v", b, again, err)
		}
	})
}

func FuzzData(f *testing.F)    { fuzzBody(f, wire.TypeData, append(manyRanges(2), "payload"...)) }
func FuzzProbe(f *testing.F)   { fuzzBody(f, wire.TypeProbe, []byte{1, 1, 0, 1, 0, 0}) }
func FuzzClose(f *testing.F)   { fuzzBody(f, wire.TypeClose, ascending(0, 8)) }
func FuzzOpen(f *testing.F)    { fuzzBody(f, wire.TypeOpen, ascending(0, 30)) }
func FuzzAccept(f *testing.F)  { fuzzBody(f, wire.TypeAccept, ascending(0, 20)) }
func FuzzCookie(f *testing.F)  { fuzzBody(f, wire.TypeRetry, ascending(0, 16)) }
func FuzzRefusal(f *testing.F) { fuzzBody(f, wire.TypeRefuse, []byte{2}) }
func FuzzPiece(f *testing.F)   { fuzzBody(f, wire.TypeHandshake, ascending(0, 20)) }

func FuzzProofs(f *testing.F) {
	f.Add(ascending(0, 32))
	f.Fuzz(func(t *testing.T, b []byte) {
		proofs, err := wire.ParseProofs(b)
		var again []byte
		for _, proof := range proofs {
			again = append(again, proof[:]...)
		}
		if err == nil && !bytes.Equal(again, b) || len(proofs) > wire.MaxProofs {
			t.Fatalf("%x becomes %x", b, proofs)
		}
	})
}

func FuzzHeader(f *testing.F) {
	f.Add(append([]byte{wire.Version, 0xc4, 0, 36}, ascending(0, 32)...))
	f.Fuzz(func(t *testing.T, b []byte) {
		var h wire.Header
		if h.Parse(b) != nil {
			return
		}
		again := make([]byte, h.Length)
		h.Put(again)
		if !bytes.Equal(again[:wire.HeaderSize], b[:wire.HeaderSize]) {
			t.Fatalf("%x becomes %x", b, again[:wire.HeaderSize])
		}
		if size := wire.HeaderSize + len(h.Body(again)) + h.TrailerSize(); size != h.Length {
			t.Fatalf("the parts of %+v add up to %d", h, size)
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte{0x88, 0x80, 0x01, 0xff})
	f.Add([]byte{0x80})
	f.Fuzz(func(t *testing.T, b []byte) {
		r, n, err := wire.ParseRecord(b)
		switch {
		case err != nil:
		case n < 0 || n > min(len(b), wire.MaxRecordSize):
			t.Fatalf("%x takes %d bytes", b, n)
		case n == 0 && len(b) >= wire.MaxRecordSize:
			t.Fatalf("%x waits for more", b)
		case n > 0:
			if again, shortest, err := wire.ParseRecord(r.Append(nil)); again != r || shortest > n || err != nil {
				t.Fatalf("%x gives %d, and then %d in %d bytes, %v", b, r, again, shortest, err)
			}
		}
	})
}
