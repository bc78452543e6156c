package farm

import (
	"bytes"
	"testing"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// FuzzRecord checks that whatever body the parser accepts survives a round trip through a record.
func FuzzRecord(f *testing.F) {
	f.Add(encodeBody(outcome{schedule.Range{From: 3, To: 5}, [][]byte{[]byte("ab"), nil}}))
	f.Fuzz(func(t *testing.T, body []byte) {
		if o, ok := parseBody(body); ok {
			body = encodeBody(o)
			again, ok := parseBody(recordBody(append(recordHeader(body, nil), body...)))
			if !ok || again.Range != o.Range || !bytes.Equal(bytes.Join(again.parts, []byte{0}), bytes.Join(o.parts, []byte{0})) {
				t.Fatalf("%+v comes back as %+v", o, again)
			}
		}
	})
}
