package cat

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/srcp/srcp/internal/protocol/printable"
	"github.com/srcp/srcp/srcp"
)

// console is standard error. Only the main goroutine uses it.
type console struct {
	// bar is the one on show, if any.
	bar *bar
}

// say prints one line, whatever the names in text contain.
func (c *console) say(text string) {
	if c.bar != nil {
		c.bar.erase()
	}
	fmt.Fprintln(os.Stderr, "srcpcat:", printable.Line(text))
}

func (*console) printStats(stats *srcp.Stats) {
	// If standard error fails, there is nowhere to say so.
	_ = json.NewEncoder(os.Stderr).Encode(stats)
}
