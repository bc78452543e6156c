package farmcmd

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/srcp/srcp/srcp/farm"
)

const (
	// logInterval is the least time between lines when there is no terminal for a bar.
	logInterval = 5 * time.Second
	barWidth    = 20
)

// progress shows a job's state on standard error. Only Write may be called from other goroutines than the coordinator's.
type progress struct {
	// logs is set if plain lines take the place of a missing bar.
	logs bool
	// logged is what the last plain line said, at loggedAt.
	logged   farm.Progress
	loggedAt time.Time

	// bar is nil without a terminal. It only renders: the results decide when it may be drawn.
	bar *progressbar.ProgressBar

	mu sync.Mutex
	// drawn is the columns that the bar takes up now.
	drawn int
	// sharesTerminal is set if results go there too, and midLine while the last has left a line open.
	sharesTerminal, midLine bool
}

func newProgress(draws, logs bool) *progress {
	p := &progress{logs: logs, loggedAt: time.Now()}
	if draws && term.IsTerminal(int(os.Stderr.Fd())) {
		p.sharesTerminal = term.IsTerminal(int(os.Stdout.Fd()))
		p.bar = progressbar.NewOptions(1,
			progressbar.OptionSetWriter(io.Discard),
			progressbar.OptionSetWidth(barWidth),
			progressbar.OptionShowCount(),
			// Items from a journal would count as done in no time.
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(true),
		)
	}
	return p
}

func (p *progress) show(now farm.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	cores := english.Plural(now.Cores, "core", "")
	switch {
	case p.bar == nil && p.logs && now != p.logged && time.Since(p.loggedAt) >= logInterval:
		p.logged, p.loggedAt = now, time.Now()
		say("%d of %d items done, %s connected", now.Done, now.Items, cores)
	case p.bar != nil && !p.midLine && now.Items > 0:
		// A bar that has been full draws no more, but a pipe may bring further items.
		if p.bar.IsFinished() {
			p.bar.Reset()
		}
		p.bar.ChangeMax(now.Items)
		_ = p.bar.Set(now.Done) // It writes nowhere.
		p.draw(strings.TrimSpace(p.bar.String()) + " " + cores)
	}
}

func (p *progress) draw(text string) {
	line := []rune(fmt.Sprintf("%-*s", p.drawn, text))
	// A line that wrapped could not be erased.
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 0 {
		line = line[:min(len(line), width-1)]
	}
	p.drawn = len(line)
	fmt.Fprint(os.Stderr, "\r", string(line))
}

func (p *progress) erase() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.eraseLocked()
}

func (p *progress) eraseLocked() {
	if p.drawn > 0 {
		fmt.Fprintf(os.Stderr, "\r%*s\r", p.drawn, "")
		p.drawn = 0
	}
}

// makeWay comes before a result is written.
func (p *progress) makeWay(result []byte) {
	if p.sharesTerminal {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.makeWayLocked(result)
	}
}

func (p *progress) makeWayLocked(text []byte) {
	if len(text) > 0 {
		p.eraseLocked()
		p.midLine = text[len(text)-1] != '\n'
	}
}

// Write passes a command's standard error on, without mixing it with the bar.
func (p *progress) Write(text []byte) (int, error) {
	if p.bar != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.makeWayLocked(text)
	}
	return os.Stderr.Write(text)
}

// finish leaves the cursor at the start of an empty line.
func (p *progress) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.eraseLocked(); p.midLine {
		fmt.Fprintln(os.Stderr)
	}
}
