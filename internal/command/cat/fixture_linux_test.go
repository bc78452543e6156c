package cat_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
)

const (
	// patience is for what should happen at once, on a machine that may be busy.
	patience = 40 * time.Second
	// notice is the 2 s promised for a failure, with room for such a machine but
	// well short of any timeout that could stand in.
	notice = 5 * time.Second
)

var binary string

// defaultSignals is a wrapper that undoes any nohup that the tests run under.
var defaultSignals = []string{"env", "--default-signal"}

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "srcpcat")
	if err == nil {
		// One test runs it as nobody.
		err = os.Chmod(dir, 0o755)
	}
	if err == nil {
		binary = filepath.Join(dir, "srcpcat")
		build := exec.Command("go", "build", "-o", binary, "../../../cmd/srcpcat")
		build.Stderr = os.Stderr
		err = build.Run()
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, "build srcpcat:", err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

type capture struct{ testlan.Transcript }

// await returns the last submatch of pattern, once that appears.
func (c *capture) await(t *testing.T, pattern string) string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	for end := time.Now().Add(patience); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		if match := re.FindStringSubmatch(c.String()); match != nil {
			return match[len(match)-1]
		}
	}
	t.Fatalf("no %q in %q", pattern, c)
	return ""
}

// process is a srcpcat. Unless set, its input is empty and its output captured.
type process struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	host           *testlan.Host
	env            []string
	attr           *syscall.SysProcAttr
	// wrapper is a command that takes srcpcat's as its last arguments.
	wrapper []string

	t        *testing.T
	cmd      *exec.Cmd
	out, log *capture
	exited   chan struct{}
}

func (p process) start(t *testing.T, args ...string) *process {
	t.Helper()
	p.t, p.out, p.log, p.exited = t, &capture{}, &capture{}, make(chan struct{})
	args = append(append(p.wrapper, binary), args...)
	p.cmd = exec.Command(args[0], args[1:]...)
	p.cmd.Env = append(os.Environ(), append([]string{"SRCP_PATH=", "SRCP_INTERFACE=", "SRCP_KEY_FILE=", "SRCP_LOG="}, p.env...)...)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = p.stdin, p.out, p.log, p.attr
	if p.stdout != nil {
		p.cmd.Stdout = p.stdout
	}
	if p.stderr != nil {
		p.cmd.Stderr = p.stderr
	}
	if p.host != nil {
		p.host.Start(p.cmd)
	} else {
		must(t, p.cmd.Start())
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() { _ = p.cmd.Process.Kill() })
	return &p
}

// listen starts a listener on a free port of loopback, and returns its address.
func (p process) listen(t *testing.T, flags ...string) (*process, string) {
	t.Helper()
	started := p.start(t, append([]string{"-lv", "127.0.0.1:0"}, flags...)...)
	return started, started.address()
}

func (p *process) address() string {
	p.t.Helper()
	return p.log.await(p.t, `listening on (\S+)\n`)
}

func (p *process) exits(code int, within time.Duration) *process {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(within):
		p.t.Fatalf("%v is still running after %v: %s", p.cmd.Args[1:], within, p.log)
	}
	if p.cmd.ProcessState.ExitCode() != code {
		p.t.Fatalf("%v: %v, want %d: %s", p.cmd.Args[1:], p.cmd.ProcessState, code, p.log)
	}
	return p
}

func (p *process) succeeds() *process {
	p.t.Helper()
	return p.exits(0, patience)
}

var verboseLine = regexp.MustCompile(`(?m)^srcpcat: (listening on|connection from|connected to|path (udp|xdp|shm):) .*\n`)

// fails expects exit status 1 and, apart from what -v adds, one line with the cause.
func (p *process) fails(cause string) {
	p.t.Helper()
	p.exits(1, notice).saidOnly(cause)
}

func (p *process) saidOnly(text string) {
	p.t.Helper()
	line := verboseLine.ReplaceAllString(p.log.String(), "")
	if !strings.HasPrefix(line, "srcpcat: ") || strings.Count(line, "\n") != 1 || !strings.Contains(line, text) ||
		strings.Contains(line, "unconfirmed") || strings.Contains(line, "Config.") {
		p.t.Fatalf("%v said %q, want one plain line with %q", p.cmd.Args[1:], line, text)
	}
}

func (p *process) wrote(want string) {
	p.t.Helper()
	if got := p.out.String(); got != want {
		p.t.Fatalf("%v wrote %d bytes, %.40q; want %d, %.40q", p.cmd.Args[1:], len(got), got, len(want), want)
	}
}

func (p *process) staysFor(d time.Duration) {
	p.t.Helper()
	select {
	case <-p.exited:
		p.t.Fatalf("%v ended early, %v: %s", p.cmd.Args[1:], p.cmd.ProcessState, p.log)
	case <-time.After(d):
	}
}

func (p *process) signal(s syscall.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(s))
}

var must = testkit.Must

func pipe(t *testing.T) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

// silent is an input that neither gives anything nor ends.
func silent(t *testing.T) *os.File {
	r, _ := pipe(t)
	return r
}

// stalled is an output that nobody reads.
func stalled(t *testing.T) *os.File {
	_, w := pipe(t)
	return w
}

func open(t *testing.T, name string, flag int) *os.File {
	t.Helper()
	f, err := os.OpenFile(name, flag, 0)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func endless(t *testing.T) *os.File { return open(t, "/dev/zero", os.O_RDONLY) }

func fileOf(t *testing.T, content string) *os.File {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(name, []byte(content), 0o600))
	return open(t, name, os.O_RDONLY)
}

func put(t *testing.T, w io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(w, text)
	must(t, err)
}

func random(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return string(data)
}
