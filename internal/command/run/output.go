package run

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/srcp/srcp/internal/command/cli"
)

const (
	readSize = 32 << 10
	// maxPipe is the most that Linux lets a user's pipe hold.
	maxPipe = 1 << 20
	// drainTime is how long the ranks' children may go on writing after the job.
	drainTime = 500 * time.Millisecond
)

// output carries what the ranks write to srcprun's standard output and error.
type output struct {
	stdout, stderr *sink
	label          bool
	// direct is set if each file has one writer, whose lines nothing could interrupt.
	direct bool
	// broken gets each sink's first error.
	broken chan error

	pipes   []*os.File
	copying sync.WaitGroup
}

func newOutput(o *options) *output {
	out := &output{label: o.label, broken: make(chan error, 2)}
	out.stdout = &sink{file: os.Stdout, broken: out.broken}
	out.stderr = out.stdout
	if !cli.SameFile(os.Stdout, os.Stderr) {
		out.stderr = &sink{file: os.Stderr, broken: out.broken}
		out.direct = o.size == 1
	}
	return out
}

// open returns a pipe that leads to a sink, for the caller to hand to a rank and close.
func (o *output) open(to *sink, rank int, interactive bool) (*os.File, error) {
	pipe, ranksEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s := &stream{sink: to, direct: o.direct, prompts: interactive && isTerminal(to.file)}
	if o.label {
		s.label = fmt.Sprintf("[%d] ", rank)
	}
	o.pipes = append(o.pipes, pipe)
	o.copying.Go(func() {
		defer pipe.Close()
		copyPipe(s, pipe)
	})
	return ranksEnd, nil
}

func copyPipe(to *stream, pipe *os.File) {
	buf := make([]byte, readSize)
	for {
		n, err := pipe.Read(buf)
		if err != nil {
			break
		}
		to.add(buf[:n])
	}
	// A slow reader may have kept the rank's own output in the pipe until after the
	// deadline. The limit is for a child that never stops writing.
	for left := maxPipe; left > 0; {
		n := readBuffered(pipe, buf)
		if n == 0 {
			break
		}
		to.add(buf[:n])
		left -= n
	}
	to.flush()
}

// drain returns once all that the ranks wrote is passed on. They must have ended.
func (o *output) drain() {
	for _, pipe := range o.pipes {
		stopWaiting(pipe, drainTime)
	}
	o.copying.Wait()
}

func (o *output) say(text string) { o.stderr.send(nil, strings.NewReader(message(text))) }

// A sink is a file that streams take turns to write.
type sink struct {
	file   *os.File
	broken chan<- error

	mu   sync.Mutex
	last *stream
	// midLine is set after an unfinished line, and midRedraw if that is a progress bar.
	midLine, midRedraw bool
	failed             bool
}

// send writes the parts together. It ends a line that another stream left unfinished, but only
// now, so that a lone writer's bytes are unchanged. After an error it discards everything.
func (s *sink) send(from *stream, parts ...io.Reader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failed {
		return
	}
	if s.midLine && s.last != from {
		end := "\n"
		if s.midRedraw && from != nil && from.redrawn && isTerminal(s.file) {
			// Several ranks' bars share a line, and do not fill the screen.
			end = "\r\x1b[K"
		}
		parts = append([]io.Reader{strings.NewReader(end)}, parts...)
	}
	s.last, s.midRedraw = from, from != nil && from.redrawn
	for _, part := range parts {
		if _, err := io.Copy(s, part); err != nil {
			s.failed = true
			s.broken <- err
			return
		}
	}
}

// Write is for send alone, which holds the lock.
func (s *sink) Write(b []byte) (int, error) {
	if len(b) > 0 {
		s.midLine = b[len(b)-1] != '\n'
	}
	return s.file.Write(b)
}
