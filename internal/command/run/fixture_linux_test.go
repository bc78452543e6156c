package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp/mpi"
)

// patience is far longer than any sound job takes.
const patience = time.Minute

// programs are what the test binary is when it is called by another name.
var programs = map[string]func(args []string) int{
	"srcprun":     Main,
	"allreduce":   allreduce,
	"abort":       abort,
	"showsignals": showSignals,
}

func TestMain(m *testing.M) {
	os.Exit(testlan.Main(programs, func(dir string) int {
		build := exec.Command("go", "build", "-o", dir, "../../../examples/heat")
		build.Stderr = os.Stderr
		if err := errors.Join(build.Run(), os.Unsetenv("SRCP_SERVER"), os.Unsetenv("SRCP_TOPOLOGY")); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return m.Run()
	}))
}

// allreduce adds up the ranks' numbers, counted from 1.
func allreduce([]string) int {
	world, err := mpi.Init(context.Background(), mpi.Config{})
	total := make([]int, 1)
	if err == nil {
		err = mpi.Allreduce(world, []int{world.Rank() + 1}, total, mpi.Sum)
	}
	if err == nil {
		fmt.Printf("rank %d of %d: sum %d\n", world.Rank(), world.Size(), total[0])
		err = world.Finalize()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// abort has the last rank end the job, and exit with 3. The others abort in turn, and exit with 1.
func abort([]string) int {
	world, err := mpi.Init(context.Background(), mpi.Config{})
	if err == nil && world.Rank() == world.Size()-1 {
		world.Abort("no input")
		return 3
	} else if err == nil {
		err = world.Barrier()
	}
	fmt.Fprintln(os.Stderr, err)
	world.Abort("the barrier failed")
	return 1
}

// sums is what allreduce prints in a job of up to ten, sorted.
func sums(size int) (text string) {
	for rank := range size {
		text += fmt.Sprintf("rank %d of %d: sum %d\n", rank, size, size*(size+1)/2)
	}
	return text
}

// showSignals prints each signal that it gets, until SIGTERM.
func showSignals([]string) int {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTERM)
	fmt.Println("pid", os.Getpid())
	for {
		s := <-signals
		fmt.Println(s)
		if s == syscall.SIGTERM {
			return 0
		}
	}
}

// A process is a command in a directory of its own, whose output is collected.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr testlan.Transcript
}

func command(t *testing.T, name string, args ...string) *process {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, name, args...), t: t}
	p.Dir, p.Stdout, p.Stderr, p.WaitDelay = t.TempDir(), &p.stdout, &p.stderr, patience
	return p
}

func srcprun(t *testing.T, args ...string) *process { return command(t, "srcprun", args...) }

// script is a job whose ranks are shells.
func script(t *testing.T, size int, text string) *process {
	return srcprun(t, "-n", fmt.Sprint(size), "sh", "-c", text)
}

func (p *process) setenv(variables ...string) *process {
	p.Env = append(p.Environ(), variables...)
	return p
}

func (p *process) file(name, text string, mode os.FileMode) *process {
	p.t.Helper()
	must(p.t, os.WriteFile(filepath.Join(p.Dir, name), []byte(text), mode))
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	must(p.t, p.Start())
	return p
}

// exits starts the process if need be, and checks how it ends.
func (p *process) exits(code int) *process {
	p.t.Helper()
	if p.Process == nil {
		p.start()
	}
	if err := p.Wait(); p.ProcessState.ExitCode() != code {
		p.t.Fatalf("%v: %v, want status %d\nstdout: %.2000s\nstderr: %.2000s", p.Args, err, code, &p.stdout, &p.stderr)
	}
	return p
}

// awaitOutput waits until a text has appeared so many times.
func (p *process) awaitOutput(text string, times int) {
	p.t.Helper()
	await(p.t, fmt.Sprintf("%d of %q", times, text), func() bool { return strings.Count(p.stdout.String(), text) >= times })
}

// pids returns the numbers in the lines that say "pid N".
func (p *process) pids(count int) (pids []int) {
	p.t.Helper()
	p.awaitOutput("pid ", count)
	for line := range strings.Lines(p.stdout.String()) {
		var pid int
		if _, err := fmt.Sscanf(line, "pid %d", &pid); err == nil {
			pids = append(pids, pid)
		}
	}
	equal(p.t, len(pids), count)
	return pids
}

// awaitState waits until each process is in one of some states of proc(5). One that is gone is in X.
func awaitState(t *testing.T, pids []int, states string) {
	t.Helper()
	for _, pid := range pids {
		await(t, fmt.Sprintf("process %d to be in a state of %s", pid, states), func() bool {
			state := "X"
			if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
				_, state, _ = strings.Cut(string(stat), ") ")
			}
			return state != "" && strings.Contains(states, state[:1])
		})
	}
}

const dead, stopped, alive = "XZ", "T", "RS"

var (
	await = testkit.Poll{Interval: 10 * time.Millisecond, Limit: patience}.Until
	must  = testkit.Must
)

func sorted(text fmt.Stringer) string {
	return strings.Join(slices.Sorted(strings.Lines(text.String())), "")
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	testkit.Equal(t, "the result", got, want)
}

func contains(t *testing.T, text fmt.Stringer, want string) {
	t.Helper()
	if !strings.Contains(text.String(), want) {
		t.Fatalf("got %.2000q, want %q in it", text, want)
	}
}
