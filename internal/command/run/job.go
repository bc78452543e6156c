package run

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/parallel/rendezvous"
)

const (
	// errorTime is how long the other ranks have, after one fails, to print their own errors.
	errorTime = time.Second
	// grace is the time from SIGTERM to SIGKILL.
	grace = 2 * time.Second
	// saveTime is the same for a SIGTERM that srcprun passes on. It is what Slurm and Kubernetes allow a program to save its work.
	saveTime = 30 * time.Second
	// groupPoll is how often to look for the children of ranks that have ended.
	groupPoll = 50 * time.Millisecond
	// signalBase plus a signal's number is the status of what it killed, as in a shell.
	signalBase = 128
)

// A failure is why a job ends badly.
type failure struct {
	code int
	// reason is empty if there is nothing to say.
	reason string
}

// A stop is a rank that a signal has stopped.
type stop struct {
	rank   *rank
	signal syscall.Signal
}

// A job is the running ranks. One goroutine uses it.
type job struct {
	server   *rendezvous.Server
	output   *output
	ranks    []*rank
	ended    chan *rank
	stops    chan stop
	signals  chan os.Signal
	terminal terminal

	// failure is the first, or nil.
	failure *failure
	// aborter is the rank whose Abort caused that failure, while its own status is awaited.
	aborter *rank
	// terminate and kill are the steps of stopping. Each is nil unless it is pending.
	terminate, kill <-chan time.Time
	killed          bool
	// interrupted is set once srcprun itself has been asked to end.
	interrupted bool
}

// runJob returns the job's exit code, or an error if it started nothing.
func runJob(o *options) (int, error) {
	credentials, err := securityEnvironment(&o.network)
	if err != nil {
		return 0, err
	}
	name := rand.Text() // Being secret, it keeps the machine's other users out.
	server, err := rendezvous.Listen("127.0.0.1:0", name, o.size, o.network)
	if err != nil {
		return 0, fmt.Errorf("cannot run the job's server: %w", err)
	}
	defer server.Close()

	j := &job{server: server, output: newOutput(o), ended: make(chan *rank, o.size), stops: make(chan stop), signals: make(chan os.Signal, 16)}
	catchSignals(j.signals)
	defer signal.Stop(j.signals)
	// Linux kills the ranks when the thread that started them ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	j.start(o, append(jobEnvironment(o, server.Addr(), name), credentials...))
	j.supervise()
	return j.finish(), nil
}

func (j *job) start(o *options, env []string) {
	for number := range o.size {
		r, err := startRank(number, o.command, env, j.output)
		if err != nil {
			j.fail(failure{cli.ExitFailure, explainStart(o.command[0], err)}, 0)
			return
		}
		j.ranks = append(j.ranks, r)
		go func() {
			r.wait(func(s syscall.Signal) { j.stops <- stop{r, s} })
			j.ended <- r
		}()
	}
}

// supervise returns when the ranks have ended and, after a failure, their children too.
func (j *job) supervise() {
	var poll <-chan time.Time
	for running := len(j.ranks); ; {
		orphans := j.findOrphans()
		if running == 0 && (!orphans || j.failure == nil || j.killed) {
			return
		}
		if running == 0 && j.terminate != nil {
			j.terminateAll() // No rank is left to print an error.
		}
		if orphans {
			poll = time.After(groupPoll)
		}
		select {
		case r := <-j.ended:
			running--
			r.ended = true
			j.reclaimTerminal(r)
			j.noteExit(r)
			j.server.Exited(r.number)
		case s := <-j.stops:
			j.onStop(s)
		case <-j.terminal.retry:
			j.lendTerminal()
		case err := <-j.output.broken:
			j.fail(outputFailure(err), 0)
		case s := <-j.signals:
			j.interrupted = j.interrupted || asksToEnd(s)
			if passOn(s, j.signalAll); s == syscall.SIGTERM && j.kill == nil {
				j.kill = time.After(saveTime)
			}
		case <-j.terminate:
			j.terminateAll()
		case <-j.kill:
			j.signalAll(syscall.SIGKILL)
			j.killed = true
		case <-poll:
		}
	}
}

// findOrphans reports whether a rank that has ended has left children. It notes the groups
// that are empty, whose numbers may pass to strangers.
func (j *job) findOrphans() (found bool) {
	for _, r := range j.ranks {
		if r.ended && !r.groupGone {
			r.groupGone = !groupExists(r.cmd.Process)
			found = found || !r.groupGone
		}
	}
	return found
}

// fail begins to stop the job after a delay, unless it has failed already.
func (j *job) fail(f failure, delay time.Duration) {
	if j.failure == nil {
		j.failure, j.terminate = &f, time.After(delay)
	}
}

func (j *job) terminateAll() {
	j.signalAll(syscall.SIGTERM)
	j.terminate, j.kill = nil, time.After(grace)
	j.aborter = nil // Its status would now be our doing.
}

func (j *job) signalAll(s syscall.Signal) {
	for _, r := range j.ranks {
		if !r.groupGone {
			signalGroup(r.cmd.Process, s)
		}
	}
}

// finish passes on the last output, and then the reason for a failure, where it will be seen.
// It waits for a slow reader, unless srcprun is asked to end.
func (j *job) finish() int {
	code := make(chan int, 1)
	go func() { code <- j.conclude() }()
	var giveUp <-chan time.Time
	for {
		if j.interrupted && giveUp == nil {
			giveUp = time.After(grace)
		}
		select {
		case c := <-code:
			return c
		case s := <-j.signals:
			j.interrupted = j.interrupted || asksToEnd(s)
			passOn(s, func(syscall.Signal) {})
		case <-giveUp:
			if j.failure != nil {
				return j.failure.code
			}
			return cli.ExitFailure
		}
	}
}

func (j *job) conclude() int {
	j.output.drain()
	var f failure
	if j.failure != nil {
		f = *j.failure
	} else if len(j.output.broken) > 0 {
		f = outputFailure(<-j.output.broken)
	}
	if f.reason != "" {
		j.output.say(f.reason)
	}
	return f.code
}

func outputFailure(err error) failure {
	if errors.Is(err, syscall.EPIPE) {
		// A reader that has had enough, such as head, needs no message.
		return failure{code: signalBase + int(syscall.SIGPIPE)}
	}
	return failure{cli.ExitFailure, "cannot pass on the ranks' output: " + err.Error()}
}

func asksToEnd(s os.Signal) bool {
	return slices.Contains([]os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}, s)
}
