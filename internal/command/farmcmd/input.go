package farmcmd

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/srcp/srcp/srcp/farm"
)

// maxWholeFile is the largest file that is read before the job starts, so that its items can be counted.
// Larger ones, and pipes, are read as the job goes.
const maxWholeFile = 16 << 20

// itemReader splits a file into items.
type itemReader struct {
	file *os.File
	// null is set if items end with NUL bytes, and are taken exactly as they are.
	null    bool
	maxItem int
	// reader is nil until the first read, which may wait.
	reader *bufio.Reader
	count  int
}

// openItems takes "-" for standard input.
func openItems(name string, null bool) (r *itemReader, err error) {
	r = &itemReader{file: os.Stdin, null: null, maxItem: farm.MaxInput}
	if name != "-" {
		r.file, err = os.Open(name)
	}
	return r, err
}

// attach makes them the job's items.
func (r *itemReader) attach(job *farm.Job) error {
	job.Multiline = r.null
	if info, err := r.file.Stat(); err != nil || !info.IsDir() && (!info.Mode().IsRegular() || info.Size() > maxWholeFile) {
		job.Source = func(context.Context) ([]byte, error) { return r.next() }
		return err
	}
	// A slice for each item would take six times the room.
	var text []byte
	starts := []uint32{0}
	for {
		item, err := r.next()
		if errors.Is(err, io.EOF) {
			job.Items, job.Input = r.count, func(index int) []byte { return text[starts[index]:starts[index+1]] }
			return nil
		} else if err != nil {
			return err
		}
		text = append(text, item...)
		starts = append(starts, uint32(len(text)))
	}
}

// decode follows a byte order mark. It looks no further than the first byte if there is none, since a
// pipe may have no more for now.
func (r *itemReader) decode() *bufio.Reader {
	raw := bufio.NewReader(r.file)
	if first, _ := raw.Peek(1); r.null || len(first) == 0 || first[0] != 0xef && first[0] < 0xfe {
		return raw
	}
	return bufio.NewReader(transform.NewReader(raw, unicode.BOMOverride(transform.Nop)))
}

// next returns an item without its ending, or io.EOF.
func (r *itemReader) next() ([]byte, error) {
	if r.reader == nil {
		r.reader = r.decode()
	}
	terminator := byte('\n')
	if r.null {
		terminator = 0
	}
	// Appending to one slice would copy a long item many times over.
	var pieces [][]byte
	last, err := r.reader.ReadSlice(terminator)
	size := len(last)
	for errors.Is(err, bufio.ErrBufferFull) && size <= r.maxItem+len("\r\n") {
		pieces = append(pieces, bytes.Clone(last))
		last, err = r.reader.ReadSlice(terminator)
		size += len(last)
	}
	item := make([]byte, 0, size)
	for _, piece := range pieces {
		item = append(item, piece...)
	}
	item = bytes.TrimSuffix(append(item, last...), []byte{terminator})
	if !r.null {
		item = bytes.TrimSuffix(item, []byte("\r"))
	}
	switch {
	case len(item) > r.maxItem:
		return nil, fmt.Errorf("line %d of %s has more than %d MiB: give one item a line", r.count+1, r.file.Name(), r.maxItem>>20)
	case errors.Is(err, io.EOF) && size > 0:
		// A terminal would wait for more after its end of file.
		r.reader.Reset(bytes.NewReader(nil))
	case err != nil:
		return nil, err
	}
	r.count++
	return item, nil
}
