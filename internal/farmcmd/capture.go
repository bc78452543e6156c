package farmcmd

import (
	"bytes"
	"fmt"
	"os"

	"github.com/srcp/srcp/srcp/farm"
)

var errTooLarge = fmt.Errorf("the command wrote more than %d MiB", farm.MaxResult>>20)

// result collects a command's standard output.
type result struct {
	data []byte
	// overflow ends the command.
	overflow func(error)
}

func (r *result) Write(b []byte) (int, error) {
	size := len(r.data) + len(b)
	if size > farm.MaxResult {
		r.overflow(errTooLarge)
		return 0, errTooLarge
	} else if size > cap(r.data) {
		// append alone grows by quarters, and would copy a large result five times over.
		r.data = append(make([]byte, 0, min(2*size, farm.MaxResult)), r.data...)
	}
	r.data = append(r.data, b...)
	return len(b), nil
}

// maxTail is about as much of a reason as the coordinator keeps.
const maxTail = 900

// complaints passes on a command's standard error, and remembers the end of it.
type complaints struct{ tail []byte }

func (c *complaints) Write(b []byte) (int, error) {
	_, _ = os.Stderr.Write(b) // A lost log is not the chunk's failure.
	c.tail = append(c.tail, b...)
	c.tail = c.tail[max(0, len(c.tail)-maxTail):]
	return len(b), nil
}

func (c *complaints) lastLine() string {
	text := bytes.TrimSpace(c.tail)
	return string(text[bytes.LastIndexAny(text, "\r\n")+1:])
}
