package crc

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestEveryLengthAgreesWithTheStandardLibrary(t *testing.T) {
	const longest, margin = 9500, 16
	random := rand.NewChaCha8([32]byte{})
	noise := make([]byte, longest+margin)
	_, _ = random.Read(noise)
	for length := range longest {
		start, offset := uint32(random.Uint64()), length%margin
		src := noise[offset:][:length]
		want := crc32.Update(start, castagnoli, src)
		dst := make([]byte, length+2*margin)
		if sum, copied := Update(start, src), Copy(start, dst[margin:], src); sum != want || copied != want {
			t.Fatalf("%d bytes give %#x and %#x, not %#x", length, sum, copied, want)
		}
		if !bytes.Equal(dst, append(append(make([]byte, margin), src...), make([]byte, margin)...)) {
			t.Fatalf("%d bytes were copied wrongly", length)
		}
	}
}

func TestFillGivesEachPacketItsPartAndItsChecksum(t *testing.T) {
	const count, margin = 3, 16
	random := rand.NewChaCha8([32]byte{})
	for head := range 18 {
		for payload := range 400 {
			size := head + payload + crc32.Size
			got, src := make([]byte, count*size+margin), make([]byte, count*payload)
			_, _ = random.Read(got)
			_, _ = random.Read(src)
			var want []byte
			for i := range count {
				b := slices.Concat(got[i*size:][:head], src[i*payload:][:payload])
				want = binary.BigEndian.AppendUint32(append(want, b...), crc32.Checksum(b, castagnoli))
			}
			want = append(want, got[count*size:]...)
			if Fill(got[:count*size], size, head, src); !bytes.Equal(got, want) {
				t.Fatalf("packets with a head of %d bytes and a payload of %d are wrong", head, payload)
			}
		}
	}
}

func BenchmarkFrame(b *testing.B) {
	src, dst := make([]byte, 1468), make([]byte, 1468)
	for name, f := range map[string]func() uint32{
		"Update":          func() uint32 { return Update(0, src) },
		"Copy":            func() uint32 { return Copy(0, dst, src) },
		"standard":        func() uint32 { return crc32.Checksum(src, castagnoli) },
		"standard copied": func() uint32 { return crc32.Checksum(dst[:copy(dst, src)], castagnoli) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f()
			}
		})
	}
}
