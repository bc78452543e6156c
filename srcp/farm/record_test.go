package farm

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// FuzzRecord gives every body its checksums, so that the parser sees it.
func FuzzRecord(f *testing.F) {
	f.Add(appendRecord(nil, outcome{schedule.Range{From: 3, To: 5}, [][]byte{[]byte("ab"), nil}})[recordHeaderSize:])
	f.Fuzz(func(t *testing.T, body []byte) {
		record := binary.LittleEndian.AppendUint32(nil, uint32(len(body)))
		record = binary.LittleEndian.AppendUint32(record, crc32.Checksum(body, castagnoli))
		record = binary.LittleEndian.AppendUint32(record, crc32.Checksum(record, castagnoli))
		if o, ok := parseRecord(append(record, body...)); ok {
			again, ok := parseRecord(appendRecord(nil, o))
			if !ok || again.Range != o.Range || !bytes.Equal(bytes.Join(again.parts, []byte{0}), bytes.Join(o.parts, []byte{0})) {
				t.Fatalf("%+v comes back as %+v", o, again)
			}
		}
	})
}
