package run

import (
	"io"
	"os"
	"strings"
	"syscall"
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

// shell is an interactive one, with job control.
func shell(t *testing.T) (p *process, enter func(line string)) {
	p = command(t, "bash", "--norc", "-i").setenv("HISTFILE=/dev/null", "PS1=ready>")
	keyboard := p.startOnTerminal()
	t.Cleanup(func() { _, _ = p.Process.Signal(syscall.SIGHUP), p.Wait() })
	p.awaitOutput("ready>", 1)
	return p, func(line string) {
		_, err := keyboard.WriteString(line)
		must(t, err)
	}
}

func TestABackgroundJobLeavesTypingToTheShell(t *testing.T) {
	t.Parallel()
	p, enter := shell(t)
	p.file("reader", `while read -r line; do echo "rank $SRCP_RANK took <$line>"; done`, 0o600)
	enter("srcprun -n 2 sh reader &\n")
	for round := 1; round <= 2; round++ {
		p.awaitOutput("bring the job to the foreground", round)
		enter("echo $((6 * 7))th\n")
		p.awaitOutput("42th", round)
		enter("fg\n")
		p.awaitOutput("sh reader\r\n", 2*round-1)
		enter("mine\n")
		p.awaitOutput("rank 0 took <mine>", round)
		if round == 1 {
			enter("\x1a")
			p.awaitOutput("Stopped", 1)
			enter("bg\n")
		}
	}
	enter("\x03")
	p.awaitOutput("killed by signal 2", 1)
	enter("echo status $?\n")
	p.awaitOutput("status 130", 1)
	equal(t, strings.Count(p.stdout.String(), "took <"), 2)
}

func TestSIGTERMEndsAJobThatWaitsForTheTerminal(t *testing.T) {
	t.Parallel()
	p, enter := shell(t)
	enter("srcprun -n 2 sh -c 'cat; sleep 1000' &\n")
	p.awaitOutput("bring the job to the foreground", 1)
	enter("kill $!; wait $!; echo status $?\n")
	p.awaitOutput("status 143", 1)
}

func TestSIGTERMEndsRanksThatIgnoreIt(t *testing.T) {
	t.Parallel()
	p := command(t, "srcprun", "-n", "2", "sh", "-c", "trap '' TERM; echo pid $$; sleep 1000").start()
	p.pids(2)
	must(t, p.Process.Signal(syscall.SIGTERM))
	p.exits(137)
}

func TestOnlyRankZeroCanUseTheTerminal(t *testing.T) {
	p := script(t, 2, `[ $SRCP_RANK = 1 ] || { stty echo </dev/tty; printf 'Password: ' >/dev/tty; read word </dev/tty; echo "got $word"; }`)
	keyboard := p.startOnTerminal()
	p.awaitOutput("Password: ", 1)
	_, err := keyboard.WriteString("secret\n")
	must(t, err)
	p.awaitOutput("got secret", 1)
	p.exits(0)

	p = script(t, 2, `[ $SRCP_RANK = 0 ] || stty echo </dev/tty; exec sleep 1000`)
	p.startOnTerminal()
	p.awaitOutput("rank 1 tried to use the terminal", 1)
	p.exits(1)
}

func TestProgressBarsShowWhileTheyRun(t *testing.T) {
	const bar = `until [ -e stop ]; do printf '\rstep' >&2; sleep 0.01; done; echo`
	for _, onTerminal := range []bool{true, false} {
		p := srcprun(t, "-n", "2", "--label", "sh", "-c", bar)
		if p.Stderr = p.Stdout; onTerminal {
			p.startOnTerminal()
		} else {
			p.start()
		}
		p.awaitOutput("\r[0] step", 30)
		p.awaitOutput("\r[1] step", 30)
		equal(t, strings.Contains(p.stdout.String(), "\n"), !onTerminal)
		p.file("stop", "", 0o600).exits(0)
	}
}
