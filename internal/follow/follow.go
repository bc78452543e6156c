// Package follow keeps values up to date with the files that they come from.
//
// It reads the files again and again, since notifications miss what matters here: a
// swapped symbolic link above the file, as in Kubernetes, and a change on another NFS client.
package follow

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// period is the time between readings. A change counts once two in a row agree, so that
	// a file which is being written is not taken for a shorter one.
	period = 500 * time.Millisecond
	// maxSize is several times a system's bundle of authorities. It stops a wrong
	// name, such as /dev/zero, from being read for ever.
	maxSize = 2 << 20
)

// Read returns a text file's contents in UTF-8.
func Read(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Windows editors and PowerShell's ">" start a file with a byte order mark.
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if len(text) > maxSize {
		return nil, fmt.Errorf("%q is longer than %d bytes", name, maxSize)
	}
	return text, err
}

// Value is something that can change, and tells those who watch it. It is safe for concurrent use.
type Value[T any] struct {
	// notifying keeps the calls to watchers in order. It comes before mu.
	notifying sync.Mutex

	mu    sync.Mutex
	value T
	// trouble is why value is out of date, or nil.
	trouble  error
	watchers map[*func()]bool
}

// Get returns the last good value, and why there is no newer one, if that is so.
func (v *Value[T]) Get() (T, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.value, v.trouble
}

// Set replaces the value, and returns once every watcher has been told.
func (v *Value[T]) Set(value T) { v.change(func() { v.value, v.trouble = value, nil }) }

func (v *Value[T]) change(f func()) {
	v.notifying.Lock()
	defer v.notifying.Unlock()
	v.mu.Lock()
	f()
	var watchers []func()
	for changed := range v.watchers {
		watchers = append(watchers, *changed)
	}
	v.mu.Unlock()
	for _, changed := range watchers {
		changed()
	}
}

// Watch calls changed now, and after each change until stop. The calls do not overlap.
func (v *Value[T]) Watch(changed func()) (stop func()) {
	v.notifying.Lock()
	defer v.notifying.Unlock()
	v.mu.Lock()
	if v.watchers == nil {
		v.watchers = map[*func()]bool{}
	}
	v.watchers[&changed] = true
	v.mu.Unlock()
	changed()
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.watchers, &changed)
	}
}

func (v *Value[T]) watched() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.watchers) > 0
}

// Format is one kind of file, or of several that belong together. It remembers each that it
// has opened, so that the whole process agrees on the last good value.
type Format[T any] struct {
	// Parse gets the files' names and their contents.
	Parse func(names []string, texts [][]byte) (T, error)

	opened sync.Map // of *Files[T], by the joined names
}

// Files is a Value that follows its files for as long as it is watched.
type Files[T any] struct {
	Value[T]
	format *Format[T]
	names  []string

	// reading guards the rest. It comes before the Value's locks.
	reading sync.Mutex
	// good is set once there is a value, and polling while a timer is to call poll.
	good, polling bool
	// applied is the reading that the Value shows, and last the latest.
	applied, last reading
	// piped has what came from pipes, such as a shell's <(command), which can be read only once.
	piped map[string][]byte
}

type reading struct {
	texts [][]byte
	err   error
}

func (r reading) equal(other reading) bool {
	return fmt.Sprint(r.err) == fmt.Sprint(other.err) && slices.EqualFunc(r.texts, other.texts, bytes.Equal)
}

// Open reads the files, unless they are being followed already. It fails only if they have never been good.
func (f *Format[T]) Open(names ...string) (*Files[T], error) {
	absolute := make([]string, len(names))
	for i, name := range names {
		var err error
		if absolute[i], err = filepath.Abs(name); err != nil {
			return nil, err
		}
	}
	found, _ := f.opened.LoadOrStore(strings.Join(absolute, "\x00"), &Files[T]{format: f, names: absolute, piped: map[string][]byte{}})
	files, _ := found.(*Files[T])
	return files, files.open()
}

func (f *Files[T]) open() error {
	// Whoever has the lock may be waiting for a file server, and will tell the watchers.
	if f.watched() {
		return nil
	}
	f.reading.Lock()
	defer f.reading.Unlock()
	if f.apply(f.read()); f.good {
		return nil
	}
	clear(f.piped)
	_, err := f.Get()
	return err
}

func (f *Files[T]) read() (r reading) {
	for _, name := range f.names {
		text, err := f.readOne(name)
		r.texts, r.err = append(r.texts, text), cmp.Or(r.err, err)
	}
	return r
}

func (f *Files[T]) readOne(name string) ([]byte, error) {
	if text, known := f.piped[name]; known {
		return text, nil
	}
	info, err := os.Stat(name)
	isPipe := err == nil && !info.Mode().IsRegular() && !info.IsDir()
	if isPipe && f.good {
		return nil, fmt.Errorf("%q is no longer a regular file", name)
	}
	text, err := Read(name)
	if isPipe && err == nil {
		f.piped[name] = text
	}
	return text, err
}

func (f *Files[T]) apply(r reading) {
	if f.last = r; f.good && r.equal(f.applied) {
		return
	}
	var value T
	err := r.err
	if f.applied = r; err == nil {
		value, err = f.format.Parse(f.names, r.texts)
	}
	if err != nil {
		f.change(func() { f.trouble = err })
		return
	}
	f.good = true
	f.Set(value)
}

// Watch is Value.Watch, and also has the files read again every period until stop.
func (f *Files[T]) Watch(changed func()) (stop func()) {
	stop = f.Value.Watch(changed)
	// The caller must not wait for the lock, whose holder may be waiting for a file server.
	go func() {
		f.reading.Lock()
		defer f.reading.Unlock()
		if !f.polling {
			f.polling = true
			time.AfterFunc(period, f.poll)
		}
	}()
	return stop
}

func (f *Files[T]) poll() {
	f.reading.Lock()
	defer f.reading.Unlock()
	if f.polling = f.watched(); !f.polling {
		return
	}
	if r := f.read(); r.equal(f.last) {
		f.apply(r)
	} else {
		f.last = r
	}
	time.AfterFunc(period, f.poll)
}
