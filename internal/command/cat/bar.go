package cat

import (
	"fmt"
	"os"

	"github.com/schollz/progressbar/v3"
)

const (
	// barWidth leaves room for the figures in 80 columns.
	barWidth = 25
	// unknownTotal makes progressbar draw a spinner.
	unknownTotal = -1
)

// bar is --progress. Failing to draw it is no reason to stop a transfer.
type bar struct {
	drawing *progressbar.ProgressBar
	total   int64
}

// newBar starts a bar for sending total bytes. If that is unknown or zero, it
// counts both directions instead.
func newBar(total int64) *bar {
	if total <= 0 {
		total = unknownTotal
	}
	return &bar{total: total, drawing: progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetWidth(barWidth),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		// This starts the clock, which a first sample would do too late.
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionShowTotalBytes(total != unknownTotal),
		// Otherwise a goroutine of the library's would draw over messages.
		progressbar.OptionSetSpinnerChangeInterval(0),
	)}
}

func (b *bar) show(sent, received int64) {
	if b.total == unknownTotal {
		_ = b.drawing.Set64(sent + received)
	} else {
		// The file may have grown.
		_ = b.drawing.Set64(min(sent, b.total))
	}
}

// erase frees the line until the next show.
func (b *bar) erase() { _ = b.drawing.Clear() }

// end leaves the bar on a line of its own.
func (*bar) end() { fmt.Fprintln(os.Stderr) }
