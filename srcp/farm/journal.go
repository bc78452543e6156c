package farm

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// A journal starts with one line: journalMagic, the version, and a label in hexadecimal. In version 1 the
// label covers the job's whole input. In version 2 each record covers its own, so other items may change,
// and the line ends with a random id.
const (
	journalMagic   = "srcpfarm journal "
	journalVersion = 2
	journalIDSize  = 16
)

// journal keeps results in a file, in the order in which they came.
type journal struct {
	file    *os.File
	version int
	// id tells this journal from an earlier one of the same name.
	id string
	// The records lie from start to end.
	start, end int64
	// dirty is set if some may not be on the disk.
	dirty bool
}

// storedRecord says where in the journal some results are.
type storedRecord struct {
	schedule.Range
	body   extent
	digest inputDigest
}

// openJournal opens and locks a file, which it makes if need be. claim must follow.
func openJournal(name string) (*journal, error) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	j := &journal{file: file, version: journalVersion}
	if info, statErr := file.Stat(); statErr != nil || !info.Mode().IsRegular() {
		err = errors.Join(statErr, errors.New("it is not a regular file"))
	} else {
		err = lock(file)
	}
	if err != nil {
		_ = file.Close()
		return nil, j.wrap(err)
	}
	const first = journalMagic + "1"
	// claim reports a failure to read.
	if found, _ := io.ReadAll(io.NewSectionReader(file, 0, int64(len(first)))); string(found) == first {
		j.version = 1
	}
	return j, nil
}

func (j *journal) hasDigests() bool { return j.version > 1 }

func (j *journal) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("journal %q: %w", j.file.Name(), err)
}

// claim starts a journal, or checks that one has this label. It changes no other file.
func (j *journal) claim(label identity) error {
	heading, id := fmt.Sprintf("%s%d %x", journalMagic, j.version, label), "\n"
	if j.hasDigests() {
		id = " " + rand.Text()[:journalIDSize] + id
	}
	j.start = int64(len(heading) + len(id))
	found, err := io.ReadAll(io.NewSectionReader(j.file, 0, j.start))
	switch text := string(found); {
	case err != nil:
		return err
	case strings.HasPrefix(text, heading) && len(found) == int(j.start):
		j.id = text[len(heading):]
		return nil
	case strings.HasPrefix(heading, text) || strings.HasPrefix(text, heading):
		// It is new, or its first write was torn.
		if _, err = j.file.WriteAt([]byte(heading+id), 0); err != nil {
			return err
		}
		j.id, j.dirty = id, true
		return syncFolder(j.file.Name())
	case !strings.HasPrefix(text, journalMagic):
		return errors.New("it is not a journal: name a new file")
	case !strings.HasPrefix(text, heading[:len(journalMagic)+2]):
		return errors.New("it is of a newer version than this program")
	}
	return errors.New("it belongs to another job, with other items, input or name: name a new file, or remove it to start afresh")
}

var errOverlap = errors.New("it holds results that overlap")

// index returns the records in order of item, and cuts off a torn last one. It must come before any append.
func (j *journal) index(ctx context.Context) ([]storedRecord, error) {
	records, err := j.scan(ctx)
	slices.SortFunc(records, func(a, b storedRecord) int { return cmp.Compare(a.From, b.From) })
	for i := 1; i < len(records) && err == nil; i++ {
		if records[i].From < records[i-1].To {
			err = errOverlap
		}
	}
	return records, j.wrap(err)
}

func (j *journal) scan(ctx context.Context) (records []storedRecord, err error) {
	end, err := j.file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	j.end = j.start
	for r := bufio.NewReader(io.NewSectionReader(j.file, j.start, end)); j.end < end && ctx.Err() == nil; {
		header, err := r.Peek(recordHeaderSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		size, intact := bodySize(header)
		next := j.end + recordHeaderSize + int64(size)
		if !intact {
			return records, j.cut(j.end, j.end+1, end)
		} else if next > end {
			return records, j.cut(j.end, end, end)
		}
		record := allocate(recordHeaderSize + size)
		if _, err := io.ReadFull(r, record); err != nil {
			return nil, err
		}
		var s storedRecord
		body := recordBody(record)
		if j.hasDigests() {
			body = body[:len(body)-copy(s.digest[:], body[max(len(body)-len(s.digest), 0):])]
		}
		o, ok := parseBody(body)
		if !ok {
			return records, j.cut(j.end, next, end)
		}
		s.Range, s.body = o.Range, extent{j.file, j.end + recordHeaderSize, len(body)}
		records, j.end = append(records, s), next
	}
	return records, nil
}

// cut removes all from the bad record at bad, unless another starts at or after from. Then the
// file was damaged, not torn, and results would be lost.
func (j *journal) cut(bad, from, end int64) error {
	for r := bufio.NewReader(io.NewSectionReader(j.file, from, end-from)); ; _, _ = r.Discard(1) {
		header, err := r.Peek(recordHeaderSize)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if _, intact := bodySize(header); intact {
			return fmt.Errorf("it is damaged at byte %d: to keep the results before that, and compute the rest again, run \"truncate -s %[1]d\" on it", bad)
		}
	}
	if err := j.file.Truncate(bad); err != nil {
		return err
	}
	_, err := j.file.Seek(bad, io.SeekStart)
	return err
}

// append outlives the process once it returns, and the machine once sync has. It returns where the body is.
func (j *journal) append(body []byte, digest inputDigest) (extent, error) {
	var suffix []byte
	if j.hasDigests() {
		suffix = digest[:]
	}
	stored := extent{j.file, j.end + recordHeaderSize, len(body)}
	j.dirty, j.end = true, stored.offset+int64(len(body)+len(suffix))
	w := bufio.NewWriter(j.file)
	for _, b := range [][]byte{recordHeader(body, suffix), body, suffix} {
		_, _ = w.Write(b) // Flush returns the error.
	}
	return stored, j.wrap(w.Flush())
}

func (j *journal) sync() error {
	if !j.dirty {
		return nil
	}
	j.dirty = false
	return j.wrap(j.file.Sync())
}

func (j *journal) close() error { return errors.Join(j.sync(), j.wrap(j.file.Close())) }
