package srcpd

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/command/cat"
	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
)

const (
	// testTimeout is for what should happen at once, on a machine that may be busy.
	testTimeout = 30 * time.Second
	nobody      = 65534
	// payloadSize is some hundreds of packets.
	payloadSize = 1 << 20
)

// programs holds the test binary under each command's name, where any user can run it.
var programs string

func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "srcpd":
		os.Exit(Main(os.Args[1:]))
	case "srcpcat":
		os.Exit(cat.Main(os.Args[1:]))
	}
	code := 1
	if err := installPrograms(); err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, "copy the test binary:", err)
	}
	_ = os.RemoveAll(programs)
	os.Exit(code)
}

func installPrograms() error {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	if programs, err = os.MkdirTemp("", "srcpd"); err != nil {
		return err
	}
	srcpd := filepath.Join(programs, "srcpd")
	return errors.Join(os.Chmod(programs, 0o755), os.WriteFile(srcpd, self, 0o700), os.Chmod(srcpd, 0o755),
		os.Link(srcpd, filepath.Join(programs, "srcpcat")))
}

// node says where and as whom programs run. Its methods work on copies.
type node struct {
	t *testing.T
	// host is nil only for calls that never reach the network.
	host *testlan.Host
	// socket is their SRCP_DAEMON.
	socket string
	env    []string
	attr   syscall.SysProcAttr
	// wrapper is a command that takes the program's as its last arguments.
	wrapper []string
	stdin   io.Reader
}

func newNode(t *testing.T, host *testlan.Host) node {
	t.Helper()
	// Unlike t.TempDir, this has a short path that other users can follow.
	folder, err := os.MkdirTemp(programs, "")
	must(t, err)
	must(t, os.Chmod(folder, 0o755))
	return node{t: t, host: host, socket: filepath.Join(folder, "srcpd.sock")}
}

// newPair also makes the test parallel, as most of one is waiting for the kernel.
func newPair(t *testing.T, options ...testlan.Option) (a, b node) {
	t.Helper()
	t.Parallel()
	hostA, hostB := testlan.Pair(t, options...)
	return newNode(t, hostA), newNode(t, hostB)
}

func (n node) as(uid uint32, groups ...uint32) node {
	n.attr.Credential = &syscall.Credential{Uid: uid, Gid: uid, Groups: groups}
	return n
}

func (n node) with(variable, value string) node {
	n.env = append(slices.Clone(n.env), variable+"="+value)
	return n
}

func (n node) limited(resource string, limit uint64) node {
	n.wrapper = []string{"prlimit", fmt.Sprintf("--%s=%d", resource, limit)}
	return n
}

type process struct {
	*exec.Cmd
	t        *testing.T
	out, log testlan.Transcript
	exited   chan struct{}
}

func (n node) start(program string, args ...string) *process {
	n.t.Helper()
	args = slices.Concat(n.wrapper, []string{filepath.Join(programs, program)}, args)
	p := &process{Cmd: exec.Command(args[0], args[1:]...), t: n.t, exited: make(chan struct{})}
	p.Env = append([]string{"SRCP_DAEMON=" + n.socket, "GORACE=atexit_sleep_ms=0 halt_on_error=1"}, n.env...)
	p.Stdin, p.Stdout, p.Stderr, p.SysProcAttr = n.stdin, &p.out, &p.log, &n.attr
	if n.host != nil {
		n.host.Start(p.Cmd)
	} else {
		must(n.t, p.Start())
		n.t.Cleanup(func() { _ = p.Process.Kill() })
	}
	go func() {
		_ = p.Wait()
		close(p.exited)
	}()
	return p
}

// srcpd runs the command to its end, and expects the exit code.
func (n node) srcpd(code int, args ...string) *process {
	n.t.Helper()
	return n.start("srcpd", args...).exits(code)
}

// serve starts a daemon on eth0, and returns once it is ready.
func (n node) serve(flags ...string) *process {
	n.t.Helper()
	p := n.start("srcpd", append([]string{"--iface", "eth0"}, flags...)...)
	p.awaitLog(`msg"?[=:]"?ready`)
	return p
}

func (n node) status() (status ipc.Status) {
	n.t.Helper()
	must(n.t, json.Unmarshal([]byte(n.srcpd(cli.ExitSuccess, "status", "--json").out.String()), &status))
	return status
}

// stream sends a payload through n's daemon to a new listener, and returns the
// sender, still attached, once all of it has arrived.
func (n node) stream(to node) *process {
	n.t.Helper()
	listener := to.start("srcpcat", "-lvd", "--path", "udp", to.host.IP4.String(), "0")
	input, feed, err := os.Pipe()
	must(n.t, err)
	n.t.Cleanup(func() { _, _ = input.Close(), feed.Close() })
	n.stdin = input
	sender := n.start("srcpcat", "-v", "--path", "daemon", listener.awaitLog(`listening on (\S+)\n`))
	sender.awaitLog("path daemon")
	payload := make([]byte, payloadSize)
	_, _ = rand.Read(payload)
	must(n.t, feed.SetDeadline(time.Now().Add(testTimeout)))
	_, err = feed.Write(payload)
	must(n.t, err)
	eventually(n.t, "the payload's arrival", func() bool { return listener.out.String() == string(payload) })
	return sender
}

// awaitLog returns the last submatch of pattern, once that appears.
func (p *process) awaitLog(pattern string) string {
	p.t.Helper()
	re, end := regexp.MustCompile(pattern), time.Now().Add(testTimeout)
	for running := true; running && !re.MatchString(p.log.String()); {
		select {
		case <-p.exited:
			running = false
		case now := <-time.After(5 * time.Millisecond):
			running = now.Before(end)
		}
	}
	match := re.FindStringSubmatch(p.log.String())
	if match == nil {
		p.t.Fatalf("%v logged no %q: %s", p.Args[1:], pattern, &p.log)
	}
	return match[len(match)-1]
}

func (p *process) exits(code int) *process {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(testTimeout):
		p.t.Fatalf("%v is still running: %s", p.Args[1:], &p.log)
	}
	if p.ProcessState.ExitCode() != code {
		p.t.Fatalf("%v: %v, want %d:\n%s%s", p.Args[1:], p.ProcessState, code, &p.out, &p.log)
	}
	return p
}

func (p *process) signal(s syscall.Signal) *process {
	p.t.Helper()
	must(p.t, p.Process.Signal(s))
	return p
}

func (p *process) pid() string { return decimal(p.Process.Pid) }

func (p *process) printed(patterns ...string) *process {
	p.t.Helper()
	matches(p.t, p.out.String(), patterns...)
	return p
}

func (p *process) logged(patterns ...string) *process {
	p.t.Helper()
	matches(p.t, p.log.String(), patterns...)
	return p
}

// matches expects every pattern, in which ^ and $ are the ends of a line.
func matches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("no %q in:\n%s", pattern, text)
		}
	}
}

var (
	eventually = testkit.Poll{Interval: 10 * time.Millisecond, Limit: testTimeout}.Until
	must       = testkit.Must
)

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	must(t, err)
	return string(content)
}
