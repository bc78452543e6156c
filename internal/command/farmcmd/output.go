package farmcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

var errOutput = errors.New("cannot write the results")

// writeResult does not let a reader that has stalled hold up a signal.
func writeResult(ctx context.Context, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	written := make(chan error, 1)
	go func() {
		_, err := os.Stdout.Write(data)
		written <- err
	}()
	select {
	case err := <-written:
		if err != nil {
			return fmt.Errorf("%w: %w", errOutput, err)
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// pumpBuffer is as large as io.Copy's own.
type pumpBuffer [32 << 10]byte

var pumpBuffers = sync.Pool{New: func() any { return new(pumpBuffer) }}

// pump is io.Copy without a new buffer for every command.
func pump(to io.Writer, from io.Reader) error {
	buffer := pumpBuffers.Get().(*pumpBuffer)
	defer pumpBuffers.Put(buffer)
	// Hiding the file's WriteTo makes the copy use the buffer.
	_, err := io.CopyBuffer(to, struct{ io.Reader }{from}, buffer[:])
	return err
}

// maxTail is about as much of a reason as the coordinator keeps.
const maxTail = 900

// stderrTail passes on a command's standard error, and remembers the end of it.
type stderrTail struct {
	to   io.Writer
	tail []byte
}

func (c *stderrTail) Write(b []byte) (int, error) {
	_, _ = c.to.Write(b) // A lost log is not the chunk's failure.
	c.tail = append(c.tail, b...)
	c.tail = c.tail[max(0, len(c.tail)-maxTail):]
	return len(b), nil
}

func (c *stderrTail) lastLine() string {
	text := bytes.TrimSpace(c.tail)
	return string(text[bytes.LastIndexAny(text, "\r\n")+1:])
}
