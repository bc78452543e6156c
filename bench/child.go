//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// jobVariable holds the job, as JSON, of a process that the benchmark starts.
const jobVariable = "SRCP_BENCH_JOB"

// anyCore leaves a process unpinned.
const anyCore = -1

// job is what one process does.
type job struct {
	Role      string
	Contender string
	Core      int
	// Server is where the server listens, and Client the client's own address.
	Server, Client netip.AddrPort
	// Size is that of each message, and Peers the number of senders.
	Size, Peers int
	Duration    time.Duration
	// Rate is the messages offered in a second.
	Rate    float64
	Profile string
	// Daemon is the socket of this host's srcpd, if it has one.
	Daemon string
	// Alone is set if nothing else may be attached to the interface.
	Alone bool
	// OneProcessor sets GOMAXPROCS=1, as being pinned to a core also does.
	OneProcessor bool
	// Rank, Ranks and Loop are for a parallel job, whose rank 0 is at Server.
	Rank, Ranks int
	Loop        mpiLoop
	// Seed chooses a farm's scenario.
	Seed uint64
	// Row names a measurement of an ordinary Program, which Peers goroutines call.
	Row, Program string
	// Busy has that program's server also compute, and Servers are those that have started.
	Busy    bool
	Servers []runningServer
}

// figures are a process's measurements, by name. It prints each set as a line of
// JSON; a server's first, which is empty, says that it is listening.
type figures map[string]float64

func (f figures) print() { _ = json.NewEncoder(os.Stdout).Encode(f) }

var roles = map[string]func(*job) error{
	"echo": echo, "ping": ping, "sink": sink, "source": source, "pace": pace,
	"reply": reply, "prtt": prtt,
	"hog": hog, "gather": gather, "flood": flood, "hub": hub, "crowd": crowd,
	"stopwatch": stopwatch, "idle-priority stopwatch": idlePriorityStopwatch,
	"burst and sleep": bursts(sleepBriefly), "burst and work": bursts(computeBriefly),
	"trickle": trickle(false), "trickle and wait": trickle(true), "beside": besideBulk,
	"srcpd": runDaemon, "idle": idle, "gaps": gaps, "rank": playRank,
	"coordinator": coordinate, "quick worker": quickWorker, "slowed worker": slowedWorker,
	"server": programServer, "client": programClient,
}

func childMain(encoded string) int {
	var j job
	err := json.Unmarshal([]byte(encoded), &j)
	if err == nil {
		err = j.run()
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "bench: %s %s: %v\n", j.Contender, j.name(), err)
		return 1
	}
	return 0
}

// name tells a job from the others of its measurement.
func (j *job) name() string {
	if j.Row != "" && j.Rank > 0 {
		return fmt.Sprintf("%s%d", j.Role, j.Rank+1)
	}
	if j.Ranks > 0 {
		return fmt.Sprintf("%s%d", j.Role, j.Rank)
	}
	return j.Role
}

// profileName lets each row of the programs suite keep its own profiles, such as
// http-unpinned-srcp-auto-client.prof.
func (j *job) profileName() string {
	if j.Row == "" {
		return j.name() + ".prof"
	}
	return strings.NewReplacer(", ", "-", " ", "-").Replace(j.Row+" "+j.Contender+" "+j.name()) + ".prof"
}

func (j *job) run() error {
	if j.Core != anyCore {
		return j.restartOnCore()
	}
	if j.Profile != "" {
		file, err := os.Create(j.Profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if tool, external := tools[j.Contender]; external {
		return tool.play(j)
	}
	return roles[j.Role](j)
}

// restartOnCore does what taskset would: the runtime must see the one core as it starts.
func (j *job) restartOnCore() error {
	runtime.LockOSThread()
	var cores unix.CPUSet
	cores.Set(j.Core)
	if err := unix.SchedSetaffinity(0, &cores); err != nil {
		return fmt.Errorf("moving to core %d: %w", j.Core, err)
	}
	j.Core = anyCore
	return syscall.Exec("/proc/self/exe", os.Args, j.environment())
}

func (j *job) environment() []string {
	encoded, _ := json.Marshal(j)
	environment := []string{jobVariable + "=" + string(encoded), "GORACE=atexit_sleep_ms=0", "PATH=" + os.Getenv("PATH"), "SRCP_DAEMON=" + cmp.Or(j.Daemon, "/nonexistent/srcpd.sock")}
	if j.OneProcessor {
		environment = append(environment, "GOMAXPROCS=1")
	}
	return environment
}

// cpuTime is the process's, in the kernel and out.
func cpuTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t) // This clock always exists.
	return time.Duration(t.Nano())
}

// cpuTimeOf reads the clock that clock_getcpuclockid(3) would name.
func cpuTimeOf(pid int) (time.Duration, error) {
	const scheduled = 2
	var t unix.Timespec
	err := unix.ClockGettime(^int32(pid)<<3|scheduled, &t)
	return time.Duration(t.Nano()), err
}
