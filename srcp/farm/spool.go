package farm

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"sync/atomic"
)

const (
	// spoolMemory is how much all the spools of a worker or a coordinator keep in memory together.
	spoolMemory = 32 << 20
	// maxSpoolMemory is the most for one, which leaves room for others and bounds the cost of growing.
	maxSpoolMemory = 8 << 20
)

// spool collects a result in memory while its owner's budget lasts, and then in a temporary file.
type spool struct {
	// used is the owner's count of bytes in memory, of which reserved are this spool's.
	used     *atomic.Int64
	reserved int64
	data     []byte
	file     *scratchFile
	size     int
	// limit is the most that may be written, and err the first failure to write.
	limit int
	err   error
}

// tooLargeError is the limit that a result has passed.
type tooLargeError int

func (e tooLargeError) Error() string { return fmt.Sprintf("the result has more than %d MiB", e>>20) }

func (s *spool) Write(b []byte) (int, error) {
	size := s.size + len(b)
	switch {
	case s.err != nil:
	case size > s.limit:
		s.err = tooLargeError(s.limit)
	case s.file == nil && (size <= cap(s.data) || s.reserve(min(max(size, 2*cap(s.data)), s.limit))):
		s.data = append(s.data, b...)
	default:
		s.err = s.writeFile(b)
	}
	if s.err != nil {
		return 0, s.err
	}
	s.size = size
	return len(b), nil
}

// reserve makes room for so many bytes in all, if the budget allows.
func (s *spool) reserve(capacity int) bool {
	more := int64(capacity) - s.reserved
	if s.used.Add(more) > spoolMemory || capacity > maxSpoolMemory {
		s.used.Add(-more)
		return false
	}
	s.reserved, s.data = int64(capacity), append(make([]byte, 0, capacity), s.data...)
	return true
}

func (s *spool) writeFile(b []byte) (err error) {
	if s.file == nil {
		if s.file, err = newScratchFile(); err == nil {
			_, err = s.file.Write(s.data)
		}
		s.freeMemory()
	}
	if err == nil {
		_, err = s.file.Write(b)
	}
	if err != nil {
		return scratchError{err}
	}
	return nil
}

// adopt takes a result that is in memory already.
func (s *spool) adopt(data []byte) {
	if len(data) > s.limit {
		s.err = tooLargeError(s.limit)
		return
	}
	s.data, s.size = data, len(data)
}

func (s *spool) copyTo(w io.Writer) (err error) {
	if s.file != nil {
		_, err = io.Copy(w, io.NewSectionReader(s.file, 0, int64(s.size)))
	} else {
		_, err = w.Write(s.data)
	}
	return err
}

// bytes returns the whole content, which outlives the spool.
func (s *spool) bytes() ([]byte, error) {
	if s.file == nil {
		return s.data, nil
	}
	return extent{s.file, 0, s.size}.read()
}

func (s *spool) freeMemory() {
	if s.reserved > 0 {
		s.used.Add(-s.reserved)
	}
	s.reserved, s.data = 0, nil
}

func (s *spool) close() {
	s.freeMemory()
	s.file.discard()
	s.file = nil
}

// extent is a part of a file.
type extent struct {
	file   io.ReaderAt
	offset int64
	size   int
}

func (e extent) read() ([]byte, error) {
	data := allocate(e.size)
	_, err := io.ReadFull(io.NewSectionReader(e.file, e.offset, int64(e.size)), data)
	return data, err
}

// allocate frees the last large result before it makes room for the next. Left to itself, the
// collector would let several pile up.
func allocate(size int) []byte {
	if size > spoolMemory {
		runtime.GC()
	}
	return make([]byte, size)
}

// scratchFile is a private temporary file.
type scratchFile struct {
	*os.File
	// named is set where an open file cannot be removed.
	named bool
}

// scratchError is a failure to use a scratchFile, which is the machine's fault and not an item's.
type scratchError struct{ error }

func (e scratchError) Error() string {
	return fmt.Sprintf("cannot keep a large result in a temporary file: %v; set TMPDIR to a folder with room", e.error)
}

func (e scratchError) Unwrap() error { return e.error }

// newScratchFile prefers /var/tmp, since /tmp is often in memory.
func newScratchFile() (*scratchFile, error) {
	folder := "/var/tmp"
	if os.Getenv("TMPDIR") != "" || runtime.GOOS == "windows" {
		folder = ""
	}
	file, err := os.CreateTemp(folder, "srcpfarm")
	if err != nil && folder != "" {
		file, err = os.CreateTemp("", "srcpfarm")
	}
	if err != nil {
		return nil, err
	}
	return &scratchFile{file, os.Remove(file.Name()) != nil}, nil
}

// discard accepts nil.
func (f *scratchFile) discard() {
	if f == nil {
		return
	}
	if _ = f.Close(); f.named {
		_ = os.Remove(f.Name())
	}
}
