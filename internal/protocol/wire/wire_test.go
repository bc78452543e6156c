package wire_test

import (
	"bytes"
	"errors"
	"flag"
	"math"
	"os"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// TestMain makes runs repeatable. -rapid.seed on the command line still wins.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func draw[T any](t *rapid.T) T { return rapid.Make[T]().Draw(t, reflect.TypeFor[T]().Name()) }

func drawBytes(t *rapid.T, most int) []byte {
	return append([]byte{}, rapid.SliceOfN(rapid.Byte(), 0, most).Draw(t, "bytes")...)
}

func TestHeaderRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := draw[wire.Header](t)
		want.Type %= wire.TypeProof + 1
		want.Length = rapid.IntRange(wire.HeaderSize+want.TrailerSize(), math.MaxUint16).Draw(t, "length")
		// The header alone is enough, as in an ICMP quote.
		b := make([]byte, wire.HeaderSize)
		want.Put(b)
		var got wire.Header
		if err := got.Parse(b); err != nil || got != want {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	})
}

func TestBodyRoundTrip(t *testing.T) {
	for name, generate := range map[string]func(*rapid.T) (wire.Type, any){
		"data": func(t *rapid.T) (wire.Type, any) {
			d := draw[wire.Data](t)
			d.Ranges, d.Payload = nil, drawBytes(t, 1500)
			var end uint32
			step := rapid.Uint32Range(1, math.MaxUint32/(2*wire.MaxRanges))
			for range rapid.IntRange(0, wire.MaxRanges).Draw(t, "ranges") {
				start := end + step.Draw(t, "hole")
				end = start + step.Draw(t, "run")
				d.Ranges = append(d.Ranges, wire.Range{Start: start, End: end})
			}
			return wire.TypeData, &d
		},
		"probe": func(t *rapid.T) (wire.Type, any) {
			p := draw[wire.Probe](t)
			p.Question %= wire.Questions
			return wire.TypeProbe, &p
		},
		"close": func(t *rapid.T) (wire.Type, any) {
			c := draw[wire.Close](t)
			c.Reason = drawBytes(t, wire.MaxReason)
			return wire.TypeClose, &c
		},
		"open": func(t *rapid.T) (wire.Type, any) {
			o := draw[wire.Open](t)
			o.Kind, o.Handshake = o.Kind&0x7f, drawBytes(t, 48)
			return wire.TypeOpen, &o
		},
		"accept": func(t *rapid.T) (wire.Type, any) {
			a := draw[wire.Accept](t)
			a.Handshake = drawBytes(t, 48)
			return wire.TypeAccept, &a
		},
		"piece": func(t *rapid.T) (wire.Type, any) {
			p := draw[wire.Piece](t)
			p.Bytes = drawBytes(t, 1200)
			return wire.TypeHandshake, &p
		},
		"retry":  func(t *rapid.T) (wire.Type, any) { return wire.TypeRetry, draw[wire.Cookie](t) },
		"refuse": func(t *rapid.T) (wire.Type, any) { return wire.TypeRefuse, draw[wire.Refusal](t) },
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			kind, want := generate(t)
			if got, err := decodeBody(kind, encodeBody(want)); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v, %v; want %+v", got, err, want)
			}
		}))
	}
}

func TestRecordRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.IntRange(0, wire.MaxMessage).Draw(t, "size")
		b := wire.MessageRecord(want).Append(nil)
		r, n, err := wire.ParseRecord(append(b, drawBytes(t, 8)...))
		if size, ok := r.MessageSize(); err != nil || n != len(b) || !ok || size != int64(want) {
			t.Fatalf("%x gives size %d, %v in %d bytes, %v", b, size, ok, n, err)
		}
		for cut := range b {
			if _, n, err := wire.ParseRecord(b[:cut]); n != 0 || err != nil {
				t.Fatalf("%x cut to %d gives %d bytes, %v; want a wait for more", b, cut, n, err)
			}
		}
	})
}

func TestShortcutsAgreeWithRecords(t *testing.T) {
	for _, size := range []int{0, 1, wire.MaxShortMessage, wire.MaxShortMessage + 1, 16375, 16376, wire.MaxMessage} {
		record := wire.MessageRecord(size)
		encoded := record.Append(nil)
		got, short := wire.ShortMessageSize(encoded[0])
		if record.Size() != len(encoded) || short != (len(encoded) == 1) || short && got != size {
			t.Errorf("a message of %d bytes has the record %x, of size %d; short: %v, %d", size, encoded, record.Size(), short, got)
		}
	}
	if _, short := wire.ShortMessageSize(byte(wire.RecordEnd)); short {
		t.Error("the end is taken for a message")
	}
}

func TestParseRecord(t *testing.T) {
	for _, c := range []struct {
		in      string
		want    wire.Record
		message bool
	}{
		{"\x00", wire.RecordEnd, false},
		{"\x01", wire.RecordReceipt, false},
		{"\x7f", wire.MessageRecord(119), true},
		{"\x80\x01", wire.MessageRecord(120), true},
		{"\x88\x80\x00", wire.MessageRecord(0), true},
		{"\xff\xff\xff\xff\x7f", 1<<35 - 1, true},
	} {
		r, n, err := wire.ParseRecord([]byte(c.in))
		if _, message := r.MessageSize(); r != c.want || n != len(c.in) || err != nil || message != c.message {
			t.Errorf("%x gives %d in %d bytes, message %v, %v", c.in, r, n, message, err)
		}
	}
	for _, in := range []string{
		"\x02", "\x03", "\x04", "\x05", "\x06", "\x07", "\x82\x00", "\x80\x80\x80\x80\x80", "\x88\x80\x80\x80\x80\x00",
	} {
		if _, _, err := wire.ParseRecord([]byte(in)); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%x gives %v", in, err)
		}
	}
}

func TestExpand(t *testing.T) {
	for _, c := range []struct {
		low        wire.Low
		near, want int64
	}{
		{1, 0, 1},
		{0, 1<<32 - 1, 1 << 32},
		{math.MaxUint32, 1 << 32, 1<<32 - 1},
		{math.MaxUint32, 0, -1},
		{1<<31 - 1, 1 << 32, 1<<32 + 1<<31 - 1},
		{1 << 31, 1 << 32, 1 << 31}, // A tie goes backwards.
	} {
		if got := wire.Expand(c.low, c.near); got != c.want {
			t.Errorf("Expand(%#x, %#x) = %#x, want %#x", c.low, c.near, got, c.want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		near := rapid.Int64Range(0, 1<<30).Draw(t, "wraps")<<32 + int64(draw[int32](t))
		want := near + int64(draw[int32](t))
		if got := wire.Expand(wire.Low(want), near); got != want {
			t.Fatalf("near %#x: got %#x, want %#x", near, got, want)
		}
	})
}

func TestMalformedHeader(t *testing.T) {
	header := func(start ...byte) []byte { return append(start, make([]byte, 12)...) }
	for name, c := range map[string]struct{ bad, good []byte }{
		"short":         {header(0xc1, 0, 0, 20)[:15], header(0xc1, 0, 0, 20)},
		"empty":         {nil, header(0xc1, 0, 0, 20)},
		"version":       {header(0xc2, 0, 0, 20), header(0xc1, 0, 0, 20)},
		"mark":          {header(0x41, 0, 0, 20), header(0xc1, 0, 0, 20)},
		"type":          {header(0xc1, 13, 0, 20), header(0xc1, 12, 0, 20)},
		"high type bit": {header(0xc1, 0x20, 0, 20), header(0xc1, 0x80, 0, 20)},
		"no checksum":   {header(0xc1, 0, 0, 19), header(0xc1, 0, 0, 20)},
		"no tag":        {header(0xc1, 0x40, 0, 31), header(0xc1, 0x40, 0, 32)},
	} {
		var h wire.Header
		if bad, good := h.Parse(c.bad), h.Parse(c.good); !errors.Is(bad, wire.ErrMalformed) || good != nil {
			t.Errorf("%s: got %v, and %v for its valid neighbour", name, bad, good)
		}
	}
}

// withRanges encodes a Data body from the starts and ends of its ranges.
func withRanges(edges ...uint32) []byte {
	var d wire.Data
	for i := 0; i < len(edges); i += 2 {
		d.Ranges = append(d.Ranges, wire.Range{Start: edges[i], End: edges[i+1]})
	}
	return d.Append(nil)
}

func manyRanges(n int) []byte {
	edges := make([]uint32, 2*n)
	for i := range edges {
		edges[i] = uint32(i + 1)
	}
	return withRanges(edges...)
}

func TestMalformedBody(t *testing.T) {
	zeros := func(n int) []byte { return make([]byte, n) }
	for name, c := range map[string]struct {
		kind      wire.Type
		bad, good []byte
	}{
		"short data":         {wire.TypeData, zeros(24), zeros(25)},
		"cut range":          {wire.TypeData, withRanges(1, 2)[:32], withRanges(1, 2)},
		"too many ranges":    {wire.TypeData, manyRanges(49), manyRanges(48)},
		"range at zero":      {wire.TypeData, withRanges(0, 2), withRanges(1, 2)},
		"empty range":        {wire.TypeData, withRanges(2, 2), withRanges(2, 3)},
		"reversed range":     {wire.TypeData, withRanges(3, 2), withRanges(2, 3)},
		"touching ranges":    {wire.TypeData, withRanges(1, 2, 2, 4), withRanges(1, 2, 3, 4)},
		"overlapping ranges": {wire.TypeData, withRanges(1, 3, 2, 5), withRanges(1, 3, 4, 5)},
		"descending ranges":  {wire.TypeData, withRanges(3, 4, 1, 2), withRanges(1, 2, 3, 4)},
		"short probe":        {wire.TypeProbe, zeros(3), zeros(4)},
		"question":           {wire.TypeProbe, []byte{2, 0, 0, 1}, []byte{1, 0, 0, 1, 0xff}},
		"test":               {wire.TypeProbe, []byte{0, 2, 0, 1}, []byte{0, 1, 0, 1}},
		"short close":        {wire.TypeClose, zeros(4), zeros(5)},
		"long reason":        {wire.TypeClose, zeros(5 + 256), zeros(5 + 255)},
		"short open":         {wire.TypeOpen, zeros(20), zeros(21)},
		"short accept":       {wire.TypeAccept, zeros(11), zeros(12)},
		"short cookie":       {wire.TypeRetry, zeros(15), zeros(16)},
		"long cookie":        {wire.TypeRetry, zeros(17), zeros(16)},
		"empty refusal":      {wire.TypeRefuse, nil, zeros(1)},
		"long refusal":       {wire.TypeRefuse, zeros(2), zeros(1)},
	} {
		_, bad := decodeBody(c.kind, c.bad)
		_, good := decodeBody(c.kind, c.good)
		if !errors.Is(bad, wire.ErrMalformed) || good != nil {
			t.Errorf("%s: got %v, and %v for its valid neighbour", name, bad, good)
		}
	}
}

func TestParseForgetsEarlierRanges(t *testing.T) {
	var d wire.Data
	if err := errors.Join(d.Parse(manyRanges(3)), d.Parse(manyRanges(1))); err != nil || len(d.Ranges) != 1 {
		t.Errorf("got %v, %v; want one range", d.Ranges, err)
	}
}

func TestChecksumSeesEveryBit(t *testing.T) {
	packet := ascending(0, 64)
	wire.PutChecksum(packet)
	if !wire.ChecksumOK(packet) {
		t.Fatal("an intact packet fails")
	}
	for bit := range 8 * len(packet) {
		damaged := bytes.Clone(packet)
		damaged[bit/8] ^= 1 << (bit % 8)
		if wire.ChecksumOK(damaged) {
			t.Errorf("flipping bit %d goes unnoticed", bit)
		}
	}
}

func TestNoAllocs(t *testing.T) {
	var (
		h      = wire.Header{Length: 1200}
		data   = wire.Data{Ranges: []wire.Range{{Start: 1, End: 2}}, Payload: make([]byte, 1000)}
		end    = wire.Close{Reason: []byte("bye")}
		probe  wire.Probe
		open   wire.Open
		accept wire.Accept
	)
	b := make([]byte, h.Length)
	for name, run := range map[string]func() bool{
		"header":   func() bool { h.Put(b); return h.Parse(b) == nil },
		"checksum": func() bool { wire.PutChecksum(b); return wire.ChecksumOK(b) },
		"data":     func() bool { return data.Parse(data.Append(b[:0])) == nil },
		"close":    func() bool { return end.Parse(end.Append(b[:0])) == nil },
		"probe":    func() bool { return probe.Parse(probe.Append(b[:0])) == nil },
		"open":     func() bool { return open.Parse(open.Append(b[:0])) == nil },
		"accept":   func() bool { return accept.Parse(accept.Append(b[:0])) == nil },
		"cookie":   func() bool { _, err := wire.ParseCookie(b[:16]); return err == nil },
		"refusal":  func() bool { _, err := wire.ParseRefusal(b[:1]); return err == nil },
		"record":   func() bool { _, n, _ := wire.ParseRecord(wire.MessageRecord(1000).Append(b[:0])); return n == 2 },
	} {
		ok := true
		if allocs := testing.AllocsPerRun(100, func() { ok = run() && ok }); allocs != 0 || !ok {
			t.Errorf("%s: %v allocations, success %v", name, allocs, ok)
		}
	}
}
