package farmcmd

import (
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/srcp/srcp/internal/test/testpki"
	"github.com/srcp/srcp/srcp"
)

func TestFailingLineIsNamed(t *testing.T) {
	f := newFolder(t)
	f.write("input", "a\nb\nbad\x1b[2J\nc\n")
	server := f.serve("--input input --attempts 2 --chunk 4")
	worker := f.work(server, "--name ann", `! tee seen | grep -q bad && cat seen || { printf 'first\nlast\n' >&2; exit 3; }`)
	server.exits(1).says(regexp.QuoteMeta(`item 2 (line 3, "bad\x1b[2J") failed (attempt 2, on ann): exit status 3: last` + "\n"))
	equal(t, server.stdout.String(), "a\nb\n")
	worker.exits(1).says("(?s)first\nlast\n.*the job has failed")
}

func TestWrongKey(t *testing.T) {
	f := newFolder(t)
	f.write("right", srcp.NewKey().Export())
	f.write("wrong", srcp.NewKey().Export())
	server := f.serve("--items 3 --key-file right")
	for _, flags := range []string{"--key-file wrong", ""} {
		f.work(server, flags, "echo stranger").exits(1).says("the same key")
	}
	f.work(server, "--key-file right", listItems).exits(0)
	equal(t, server.exits(0).stdout.String(), numbers(3))
}

func TestCertificates(t *testing.T) {
	f := newFolder(t)
	flags := func(authority string) string {
		return strings.Join(testpki.NewAuthority(authority).Files(t, "127.0.0.1").Flags(), " ")
	}
	server := f.serve("--items 3 " + flags("farm"))
	f.work(server, flags("other"), "echo stranger").exits(1).says("unknown authority")
	f.work(server, flags("farm"), listItems).exits(0)
	equal(t, server.exits(0).stdout.String(), numbers(3))
}

func TestLostOutput(t *testing.T) {
	f := newFolder(t)
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	must(t, err)
	reader, closed, err := os.Pipe()
	must(t, err)
	must(t, reader.Close())
	for cause, out := range map[string]*os.File{"no space": full, "broken pipe": closed} {
		server := f.serve("--items 1 --journal " + cause[:2])
		server.Stdout = out
		f.work(server, "", listItems)
		server.exits(1).says("cannot write the results.*" + cause + ".*to resume")
		must(t, out.Close())
	}
	equal(t, f.serve("--items 1 --journal no").exits(0).stdout.String(), numbers(1))
}

func TestSignalEndsAStalledCoordinator(t *testing.T) {
	f := newFolder(t)
	reader, writer, err := os.Pipe()
	must(t, err)
	defer reader.Close()
	server := f.serve("--items 1 --journal journal")
	server.Stdout = writer
	f.work(server, "", "head -c 4000000 /dev/zero")
	must(t, writer.Close())
	_, err = reader.Read(make([]byte, 1))
	must(t, err)
	server.signal(syscall.SIGTERM).exits(1).says(`interrupted by SIGTERM; to resume from "journal"`)
}

// screen is what a terminal shows after some text.
func screen(text string) (shown string) {
	for line := range strings.SplitSeq(text, "\n") {
		var row []rune
		for stroke := range strings.SplitSeq(line, "\r") {
			over := []rune(stroke)
			row = append(over, row[min(len(over), len(row)):]...)
		}
		shown += strings.TrimRight(string(row), " ") + "\n"
	}
	return shown
}

func TestBarLeavesResultsWhole(t *testing.T) {
	f := newFolder(t)
	master, terminal, err := pty.Open()
	must(t, err)
	defer master.Close()
	server := f.serve("--items 4 --schedule fcfs")
	server.Stdout, server.Stderr = terminal, terminal
	server.start()
	must(t, terminal.Close())
	go func() { _, _ = io.Copy(&server.stderr, master) }() // It ends with EIO.
	server.says(`0/4.*0 cores`)
	// The open line lasts long enough for the bar to be due.
	f.work(server, "", `case $1 in 0) echo a;; 1) until [ -e go ]; do sleep 0.05; done; printf b;; 2) sleep 0.3; echo c;; 3) printf d;; esac`)
	server.says(`1/4.*1 core`)
	f.write("go", "")
	server.says("from the journal")
	results, _, _ := strings.Cut(screen(server.exits(0).stderr.String()), "worker")
	equal(t, results, "srcpfarm: listening on "+server.address()+"\na\nbc\nd\n")
}
