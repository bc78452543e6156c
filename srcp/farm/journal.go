package farm

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// A journal starts with one line: this, the version, and the job's identity in hexadecimal.
const (
	journalMagic   = "srcpfarm journal "
	journalVersion = "1"
)

// journal keeps results in a file, in the order in which they came.
type journal struct {
	file *os.File
	// start is where the records begin.
	start int64
	// dirty is set if some may not be on the disk.
	dirty bool
}

// openJournal makes a journal, or checks that one is this job's. It changes no other file.
func openJournal(name string, job identity) (*journal, error) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	j := &journal{file: file}
	if err := j.claim(journalMagic + journalVersion + " " + hex.EncodeToString(job[:]) + "\n"); err != nil {
		_ = file.Close()
		return nil, j.wrap(err)
	}
	return j, nil
}

func (j *journal) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("journal %q: %w", j.file.Name(), err)
}

func (j *journal) claim(heading string) error {
	if info, err := j.file.Stat(); err != nil || !info.Mode().IsRegular() {
		return errors.Join(err, errors.New("it is not a regular file"))
	}
	if err := lock(j.file); err != nil {
		return err
	}
	j.start = int64(len(heading))
	found, err := io.ReadAll(io.NewSectionReader(j.file, 0, j.start))
	switch text := string(found); {
	case err != nil || text == heading:
		return err
	case strings.HasPrefix(heading, text):
		// It is new, or its first write was torn.
		_, err = j.file.WriteAt([]byte(heading), 0)
		j.dirty = true
		return err
	case !strings.HasPrefix(text, journalMagic):
		return errors.New("it is not a journal: name a new file")
	case !strings.HasPrefix(text, journalMagic+journalVersion+" "):
		return errors.New("it is of a newer version than this program")
	}
	return errors.New("it belongs to another job, with other items, input or name: name a new file, or remove it to start afresh")
}

// replay passes on each record, and cuts off a torn last one. It must come before any append.
func (j *journal) replay(each func(outcome) error) error {
	end, err := j.file.Seek(0, io.SeekEnd)
	if err != nil {
		return j.wrap(err)
	}
	for at, r := j.start, bufio.NewReader(io.NewSectionReader(j.file, j.start, end)); at < end; {
		header, err := r.Peek(recordHeaderSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return j.wrap(err)
		}
		size, intact := bodySize(header)
		next := at + recordHeaderSize + int64(size)
		if !intact {
			return j.wrap(j.cut(at, at+1, end))
		} else if next > end {
			return j.wrap(j.cut(at, end, end))
		}
		record := make([]byte, next-at)
		if _, err := io.ReadFull(r, record); err != nil {
			return j.wrap(err)
		}
		o, ok := parseRecord(record)
		if !ok {
			return j.wrap(j.cut(at, next, end))
		}
		if err := each(o); err != nil {
			return err
		}
		at = next
	}
	return nil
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

// append outlives the process once it returns, and the machine once sync has.
func (j *journal) append(record []byte) error {
	j.dirty = true
	_, err := j.file.Write(record)
	return j.wrap(err)
}

func (j *journal) sync() error {
	if !j.dirty {
		return nil
	}
	j.dirty = false
	return j.wrap(j.file.Sync())
}

func (j *journal) close() error { return errors.Join(j.sync(), j.wrap(j.file.Close())) }
