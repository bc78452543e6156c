package farmcmd

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxInputFile stops a wrong name, such as /dev/zero, from filling the memory.
const maxInputFile = 256 << 20

// lines is the items of an input file.
type lines struct {
	text []byte
	// starts has one entry more than there are lines. A slice for each would take six times the room.
	starts []uint32
}

// readLines takes "-" for standard input.
func readLines(name string, maxFile int64, maxLine int) (l *lines, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	limited := &io.LimitedReader{R: file, N: maxFile + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	} else if limited.N == 0 {
		return nil, fmt.Errorf("%s has more than %d MiB: split it, or list the names of files instead of their contents", file.Name(), maxFile>>20)
	}
	l = &lines{text: text, starts: make([]uint32, 1, bytes.Count(text, []byte("\n"))+2)}
	for line := range bytes.Lines(text) {
		l.starts = append(l.starts, l.starts[l.count()]+uint32(len(line)))
		if len(l.item(l.count()-1)) > maxLine {
			return nil, fmt.Errorf("line %d of %s has more than %d MiB: give one item a line", l.count(), file.Name(), maxLine>>20)
		}
	}
	return l, nil
}

func (l *lines) count() int { return len(l.starts) - 1 }

// item is a line without its ending.
func (l *lines) item(index int) []byte {
	line := l.text[l.starts[index]:l.starts[index+1]]
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
}
