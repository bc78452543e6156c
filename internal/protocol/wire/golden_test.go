package wire_test

import (
	"bytes"
	"encoding/hex"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/testkit"
)

const (
	opener   wire.SessionID = 0xa1a2a3a4a5a6a7a8
	acceptor wire.SessionID = 0xb1b2b3b4b5b6b7b8
)

func must[T any](v T, err error) T { return testkit.Value(v, err) }

// documented returns the specification's hex blocks by name.
func documented(t *testing.T) map[string][]byte {
	text := must(os.ReadFile("../../../docs/protocol.md"))
	filler := regexp.MustCompile(`#.*|\s`)
	blocks := map[string][]byte{}
	for _, m := range regexp.MustCompile("(?s)```hex (\\S+)(.*?)```").FindAllStringSubmatch(string(text), -1) {
		if _, twice := blocks[m[1]]; twice {
			t.Fatalf("two blocks are named %s", m[1])
		}
		blocks[m[1]] = must(hex.DecodeString(filler.ReplaceAllString(m[2], "")))
	}
	return blocks
}

func ascending(from byte, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = from + byte(i)
	}
	return b
}

func encodeBody(body any) []byte {
	switch body := body.(type) {
	case interface{ Append([]byte) []byte }:
		return body.Append(nil)
	case wire.Cookie:
		return body[:]
	case wire.Refusal:
		return []byte{byte(body)}
	}
	return nil
}

func decodeBody(kind wire.Type, b []byte) (any, error) {
	var body interface{ Parse([]byte) error }
	switch kind {
	case wire.TypeData:
		body = new(wire.Data)
	case wire.TypeProbe, wire.TypeEcho:
		body = new(wire.Probe)
	case wire.TypeClose:
		body = new(wire.Close)
	case wire.TypeOpen:
		body = new(wire.Open)
	case wire.TypeAccept:
		body = new(wire.Accept)
	case wire.TypeHandshake:
		body = new(wire.Piece)
	case wire.TypeRetry:
		return wire.ParseCookie(b)
	case wire.TypeRefuse:
		return wire.ParseRefusal(b)
	default:
		return nil, nil
	}
	return body, body.Parse(b)
}

func TestDocumentedPackets(t *testing.T) {
	blocks := documented(t)
	key := must(seal.NewKey(ascending(0x00, seal.KeySize)))
	opening := must(key.Open(opener, bytes.NewReader(ascending(0x20, 32))))
	answer, accepted, err := key.Answer(opener, opening.Hello, bytes.NewReader(ascending(0x40, 32)))
	if err != nil {
		t.Fatal(err)
	}
	opened := must(opening.Finish(answer))
	if got := slices.Concat(opened.Send[:], opened.Receive[:]); !bytes.Equal(got, blocks["secrets"]) {
		t.Errorf("the secrets are %x, documented as %x", got, blocks["secrets"])
	}
	delete(blocks, "secrets")

	none := []byte{}
	hello := &wire.Data{
		Delay: 65535, Window: 65536,
		Payload: wire.MessageRecord(0).Append(append(wire.MessageRecord(5).Append(nil), "hello"...)),
	}
	ping := &wire.Data{
		Flags: wire.AckNow, Marks: 3, Delay: 40, Largest: 12, Received: 5000, Window: 60536, Messages: 4,
		Ranges: []wire.Range{{Start: 1000, End: 3000}, {Start: 4000, End: 5000}}, Position: 300, Payload: none,
	}
	probe := &wire.Probe{Question: wire.QuestionLane, Test: true, Serial: 1}
	examples := map[string]struct {
		kind    wire.Type
		direct  bool
		session wire.SessionID
		number  int64
		body    any
	}{
		"open":         {wire.TypeOpen, false, opener, 0, &wire.Open{Kind: wire.Messages, MaxMessage: 64 << 20, Handshake: none}},
		"retry":        {wire.TypeRetry, false, opener, 0, wire.Cookie(ascending(0xc0, 16))},
		"accept":       {wire.TypeAccept, false, opener, 0, &wire.Accept{Session: acceptor, MaxMessage: 1 << 20, Handshake: none}},
		"data":         {wire.TypeData, false, acceptor, 1, hello},
		"ping":         {wire.TypeData, true, opener, 7, ping},
		"probe":        {wire.TypeProbe, true, acceptor, 2, probe},
		"echo":         {wire.TypeEcho, false, opener, 2, probe},
		"close":        {wire.TypeClose, false, acceptor, 13, &wire.Close{Status: wire.StatusAborted, Taken: 3, Reason: []byte("bye")}},
		"refuse":       {wire.TypeRefuse, false, opener, 0, wire.RefuseFull},
		"reset":        {wire.TypeReset, false, acceptor, 0, nil},
		"keyed-open":   {wire.TypeOpen, false, opener, 0, &wire.Open{MaxMessage: 64 << 20, Handshake: opening.Hello}},
		"keyed-accept": {wire.TypeAccept, false, opener, 0, &wire.Accept{Session: acceptor, MaxMessage: 1 << 20, Handshake: answer}},
		"keyed-data":   {wire.TypeData, false, acceptor, 1, hello},
		"keyed-later":  {wire.TypeData, true, acceptor, 1<<32 + 5, hello},
	}
	if got, want := slices.Sorted(maps.Keys(blocks)), slices.Sorted(maps.Keys(examples)); !slices.Equal(got, want) {
		t.Fatalf("the document has %v, want %v", got, want)
	}

	for name, e := range examples {
		body := encodeBody(e.body)
		header := wire.Header{
			Type: e.kind, ViaKernel: !e.direct, Keyed: strings.HasPrefix(name, "keyed-"),
			Session: e.session, Number: wire.Low(e.number),
		}
		header.Length = wire.HeaderSize + len(body) + header.TrailerSize()

		t.Run(name+"/encode", func(t *testing.T) {
			packet := make([]byte, header.Length)
			header.Put(packet)
			copy(header.Body(packet), body)
			switch {
			case !header.Keyed:
				wire.PutChecksum(packet)
			case !e.kind.InSession():
				key.Sign(packet)
			default:
				if err := must(seal.NewCipher(opened)).Seal(packet, e.number); err != nil {
					t.Fatal(err)
				}
			}
			if !bytes.Equal(packet, blocks[name]) {
				t.Errorf("encoded as\n%x, documented as\n%x", packet, blocks[name])
			}
		})
		t.Run(name+"/decode", func(t *testing.T) {
			packet := bytes.Clone(blocks[name])
			var h wire.Header
			if err := h.Parse(packet); err != nil || h != header || h.Length != len(packet) {
				t.Fatalf("header of %d bytes is %+v, %v; want %+v", len(packet), h, err, header)
			}
			var intact bool
			switch {
			case !h.Keyed:
				intact = wire.ChecksumOK(packet)
			case !h.Type.InSession():
				intact = key.Signed(packet)
			default:
				intact = must(seal.NewCipher(accepted)).Open(packet, e.number)
			}
			if !intact {
				t.Fatal("the trailer is wrong")
			}
			if got, err := decodeBody(h.Type, h.Body(packet)); err != nil || !reflect.DeepEqual(got, e.body) {
				t.Errorf("body is %+v, %v; want %+v", got, err, e.body)
			}
		})
	}
}

// The examples cannot show every code, and a reordered constant would change one.
func TestCodes(t *testing.T) {
	check := func(name string, got, want any) {
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s are %v, want %v", name, got, want)
		}
	}
	check("flags", []wire.Flags{wire.AckNow, wire.More, wire.Stalled, wire.Yield}, []wire.Flags{1, 2, 4, 8})
	check("kinds", []wire.Kind{wire.Messages, wire.Stream}, []wire.Kind{0, 1})
	check("questions", []wire.Question{wire.QuestionLane, wire.QuestionSize}, []wire.Question{0, 1})
	check("records", []wire.Record{wire.RecordEnd, wire.RecordReceipt, wire.MessageRecord(0)}, []wire.Record{0, 1, 8})
	check("statuses", []wire.Status{
		wire.StatusDone, wire.StatusReply, wire.StatusAborted, wire.StatusTooLarge, wire.StatusViolation,
	}, []wire.Status{0, 1, 2, 3, 4})
	check("refusals", []wire.Refusal{
		wire.RefuseUnwanted, wire.RefuseNotListening, wire.RefuseFull, wire.RefuseKind, wire.RefuseNoPath,
		wire.RefuseKeyMissing, wire.RefuseKeyUnwanted, wire.RefuseKeyWrong,
	}, []wire.Refusal{0, 1, 2, 3, 4, 5, 6, 7})
}
