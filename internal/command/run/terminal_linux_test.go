package run

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// startOnTerminal returns the keyboard. The screen goes to stdout.
func (p *process) startOnTerminal() *os.File {
	p.Stdout, p.Stderr = nil, nil
	terminal, err := pty.Start(p.Cmd)
	must(p.t, err)
	p.t.Cleanup(func() { _ = terminal.Close() })
	go func() { _, _ = io.Copy(&p.stdout, terminal) }()
	return terminal
}

func TestRankZeroPromptsAndReadsATerminal(t *testing.T) {
	p := script(t, 2, `[ -t 0 ] && printf 'Name? '; read name; echo "$SRCP_RANK got <$name>"`)
	keyboard := p.startOnTerminal()
	p.awaitOutput("Name? ", 1)
	_, err := keyboard.WriteString("Ada\n")
	must(t, err)
	p.awaitOutput("0 got <Ada>", 1)
	p.awaitOutput("1 got <>", 1)
	p.exits(0)
}

func TestControlCEndsTheJob(t *testing.T) {
	p := script(t, 2, "echo pid $$; exec sleep 1000")
	keyboard := p.startOnTerminal()
	p.awaitOutput("\n", 2)
	ranks := p.pids(2)
	_, err := keyboard.WriteString("\x03")
	must(t, err)
	p.exits(130)
	awaitState(t, ranks, dead)
	p.awaitOutput("killed by signal 2", 1)
	equal(t, strings.Count(p.stdout.String(), "srcprun:"), 1)
}
