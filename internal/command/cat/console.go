package cat

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"

	"github.com/srcp/srcp/internal/protocol/printable"
	"github.com/srcp/srcp/srcp"
)

// console is standard error. It is safe for concurrent use.
type console struct {
	mu sync.Mutex
	// bar is the one on show, if any.
	bar *bar
}

// say prints one line, whatever the names in text contain.
func (c *console) say(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		c.bar.erase()
	}
	fmt.Fprintln(os.Stderr, "srcpcat:", printable.Line(text))
}

func (c *console) startBar(total int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bar = newBar(total)
}

func (c *console) showProgress(sent, received int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		c.bar.show(sent, received)
	}
}

func (c *console) endBar() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		c.bar.end()
		c.bar = nil
	}
}

func (*console) printStats(stats *srcp.Stats) {
	// If standard error fails, there is nowhere to say so.
	_ = json.NewEncoder(os.Stderr).Encode(stats)
}
