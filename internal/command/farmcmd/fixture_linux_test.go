package farmcmd

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
)

// patience is far longer than any sound job takes.
const patience = time.Minute

// programs are what the test binary is when it is called by another name.
var programs = map[string]func(args []string) int{"srcpfarm": Main, "countprimes": countPrimes}

func TestMain(m *testing.M) {
	// The tests mostly wait, so more can run at once than there are cores. The command line overrides this.
	_ = flag.Set("test.parallel", "5") // The flag exists.
	os.Exit(testlan.Main(programs, func(dir string) int {
		_ = os.Unsetenv("SRCP_PATH") // On Linux it cannot fail.
		// The default key is there from the start, so that what a coordinator says does not depend on the order of tests.
		if err := errors.Join(os.Setenv("XDG_CONFIG_HOME", dir), createKeyFile(filepath.Join(dir, "srcp", "farm.key"))); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return m.Run()
	}))
}

// A process is a command whose output is collected.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr testlan.Transcript
}

// A folder is where a test's processes run.
type folder struct {
	t    *testing.T
	path string
}

// newFolder also makes the test parallel, since every job spends a second or two in waiting.
func newFolder(t *testing.T) folder {
	t.Parallel()
	return folder{t, t.TempDir()}
}

func (f folder) command(name string, args ...string) *process {
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	f.t.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, name, args...), t: f.t}
	p.Dir, p.Stdout, p.Stderr, p.WaitDelay = f.path, &p.stdout, &p.stderr, patience
	return p
}

// srcpfarm splits line at spaces, and keeps the further arguments whole.
func (f folder) srcpfarm(line string, args ...string) *process {
	return f.command("srcpfarm", append(strings.Fields(line), args...)...)
}

func (f folder) serve(flags string) *process {
	return f.srcpfarm("serve --listen 127.0.0.1:0 --path udp " + flags)
}

// work starts a worker whose command is a script, with the chunk's bounds in $1 and $2.
// Its sensors are the folder's, so that a hot machine does not pause it.
func (f folder) work(server *process, flags, script string) *process {
	return f.srcpfarm("work "+server.address()+" --path udp --sysfs . "+flags+" -- sh -c", script, "sh", "{from}", "{to}").start()
}

// listItems is a script that prints its items' numbers.
const listItems = `seq $1 $(($2 - 1))`

// write replaces a file in one step.
func (f folder) write(name, text string) {
	f.t.Helper()
	name = filepath.Join(f.path, name)
	must(f.t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name+".new", []byte(text), 0o700), os.Rename(name+".new", name)))
}

// read is empty for a file that is not there yet.
func (f folder) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(f.path, name))
	return string(text)
}

// pids waits for the file "pids", with a line of process ids.
func (f folder) pids() (pids []int) {
	const name = "pids"
	f.t.Helper()
	await(f.t, "the file "+name, func() bool { return strings.HasSuffix(f.read(name), "\n") })
	for word := range strings.FieldsSeq(f.read(name)) {
		pids = append(pids, number(f.t, word))
	}
	return pids
}

func (p *process) start() *process {
	p.t.Helper()
	if p.Process == nil {
		must(p.t, p.Start())
	}
	return p
}

// killed is the exit code of a process that a signal ended.
const killed = -1

// exits starts the process if need be, and checks how it ends.
func (p *process) exits(code int) *process {
	p.t.Helper()
	if err := p.start().Wait(); p.ProcessState.ExitCode() != code {
		p.t.Fatalf("%v: %v, want status %d\nstdout: %.2000s\nstderr: %.2000s", p.Args, err, code, &p.stdout, &p.stderr)
	}
	return p
}

func (p *process) signal(s os.Signal) *process {
	p.t.Helper()
	must(p.t, p.Process.Signal(s))
	return p
}

// says waits for a pattern on stderr, and returns its last group.
func (p *process) says(pattern string) string {
	p.t.Helper()
	for end := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(p.stderr.String()); match != nil {
			return match[len(match)-1]
		} else if p.ProcessState != nil || time.Now().After(end) {
			p.t.Fatalf("%v said %.2000q, want %q", p.Args, &p.stderr, pattern)
		}
	}
}

// address starts a coordinator if need be.
func (p *process) address() string {
	p.t.Helper()
	return p.start().says(`listening on (\S+)\s`)
}

// These are sets of the states of proc(5). A process that is gone is in X.
const dead, stopped, alive = "XZ", "T", "RS"

func awaitState(t *testing.T, pids []int, states string) {
	t.Helper()
	for _, pid := range pids {
		await(t, fmt.Sprintf("process %d to be in a state of %s", pid, states), func() bool {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			_, state, _ := strings.Cut(string(stat), ") ")
			return strings.Contains(states, (state + "X")[:1])
		})
	}
}

var (
	await = testkit.Poll{Interval: 10 * time.Millisecond, Limit: patience}.Until
	must  = testkit.Must
)

// numbers is the output of listItems for so many items.
func numbers(count int) (text string) {
	for item := range count {
		text += fmt.Sprintln(item)
	}
	return text
}

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	must(t, err)
	return n
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	testkit.Equal(t, "the result", got, want)
}
