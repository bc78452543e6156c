package cat_test

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

// terminal returns a terminal, its keyboard, and what it shows.
func terminal(t *testing.T) (tty, keyboard *os.File, screen *capture) {
	keyboard, tty, err := pty.Open()
	must(t, err)
	t.Cleanup(func() { _, _ = tty.Close(), keyboard.Close() })
	screen = &capture{}
	go func() { _, _ = io.Copy(screen, keyboard) }()
	return tty, keyboard, screen
}

func TestTerminalNeverHoldsItOpen(t *testing.T) {
	eitherEnd(t, func(t *testing.T, join func(a, b process, flags ...string) (_, _ *process)) {
		tty, keyboard, _ := terminal(t)
		stdin, feed := pipe(t)
		a, b := join(process{stdin: tty, attr: &syscall.SysProcAttr{Setsid: true, Setctty: true}}, process{stdin: stdin})
		put(t, keyboard, "typed\n")
		b.out.await(t, "typed\n")
		put(t, feed, "bye")
		must(t, feed.Close())
		a.succeeds().wrote("bye")
		b.succeeds()
	})
}

func TestBackgroundJobLeavesTheTerminal(t *testing.T) {
	t.Parallel()
	// The shell reads a line while srcpcat is in the background.
	job := func(script string) (shell *process, address string, keyboard *os.File) {
		tty, keyboard, screen := terminal(t)
		shell = process{
			stdin: tty, stderr: tty, wrapper: []string{"bash", "-mc", script, "bash"},
			attr: &syscall.SysProcAttr{Setsid: true, Setctty: true},
		}.start(t, "-lv", "127.0.0.1:0")
		return shell, screen.await(t, `listening on (\S+)\s`), keyboard
	}

	shell, address, keyboard := job(`"$@" & wait $! && read -r line && echo "$line"`)
	put(t, keyboard, "for the shell\n")
	stdin, feed := pipe(t)
	c := process{stdin: stdin}.start(t, address)
	put(t, feed, "data ")
	c.staysFor(500 * time.Millisecond)
	must(t, feed.Close())
	c.succeeds().wrote("")
	shell.succeeds().wrote("data for the shell\n")

	shell, address, keyboard = job(`"$@" & read -r; fg >/dev/null`)
	stdin, feed = pipe(t)
	c = process{stdin: stdin}.start(t, address)
	put(t, feed, "data")
	shell.out.await(t, "data")
	put(t, keyboard, "for the shell\nin front\n")
	c.out.await(t, "in front")
	must(t, feed.Close())
	c.succeeds().wrote("in front\n")
	shell.succeeds()
}

func TestProgress(t *testing.T) {
	_, address := process{}.listen(t, "-k")
	data := random(1 << 20)
	for _, c := range []struct {
		stdin io.Reader
		flag  string
		want  string
	}{
		{fileOf(t, data), "-N", `100%.*[1-9].*B/s.*\nend`},
		{fileOf(t, data), "--progress=false", `^end`},
		{strings.NewReader(data), "-N", `^end`},
		{strings.NewReader(data), "--progress", `1.0 MB.*B/s.*\nend`},
	} {
		tty, _, screen := terminal(t)
		process{stdin: c.stdin, stderr: tty}.start(t, c.flag, address).succeeds()
		put(t, tty, "end")
		screen.await(t, c.want)
	}
}
