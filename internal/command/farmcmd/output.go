package farmcmd

import (
	"bytes"
	"fmt"
	"os"
)

// result collects a command's standard output.
type result struct {
	data  []byte
	limit int
	// overflow ends the command.
	overflow func(error)
}

func (r *result) Write(b []byte) (int, error) {
	size := len(r.data) + len(b)
	if size > r.limit {
		err := fmt.Errorf("the command wrote more than %d MiB", r.limit>>20)
		r.overflow(err)
		return 0, err
	} else if size > cap(r.data) {
		// append alone grows by quarters, and would copy a large result five times over.
		r.data = append(make([]byte, 0, min(2*size, r.limit)), r.data...)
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
