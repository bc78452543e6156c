//go:build linux

package main

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

const openMPI, openMPIShared = "open mpi tcp", "open mpi shm"

var (
	mpiccProgram  = program{"mpicc.openmpi", "libopenmpi-dev"}
	mpirunProgram = program{"mpirun.openmpi", "openmpi-bin"}
)

// openMPISources have a folder of their own, since a C file here would call for cgo.
//
//go:embed openmpi/*.c
var openMPISources embed.FS

// launchAgent stands in for ssh, so that mpirun's daemon, and its talk with mpirun, stay
// in the namespaces. Two hosts would not share their temporary files either.
const launchAgent = `#!/bin/sh
shift
export TMPDIR="$TMPDIR/second"
mkdir -p "$TMPDIR"
exec nsenter --net="$SECOND_NAMESPACE" sh -c "$*"
`

func openMPIInstalled() error { return cmp.Or(mpirunProgram.installed(), mpiccProgram.installed()) }

// openMPIJobs runs Open MPI's ranks.
type openMPIJobs struct {
	*run
	// folder holds the programs and the launch agent, from the first job on.
	folder string
}

func (o *openMPIJobs) path(name string) string { return filepath.Join(o.folder, name) }

// build returns the path of one of the C programs, which it compiles the first time.
func (o *openMPIJobs) build(name string) string {
	if o.folder == "" {
		folder, err := os.MkdirTemp("", "srcp")
		o.check(err)
		o.Cleanup(func() { _ = os.RemoveAll(folder) })
		o.folder = folder
		o.check(os.WriteFile(o.path("agent"), []byte(launchAgent), 0o700))
	}
	if _, err := os.Stat(o.path(name)); err == nil {
		return o.path(name)
	}
	source, err := openMPISources.ReadFile("openmpi/" + name + ".c")
	o.check(err)
	compiler := exec.Command(mpiccProgram.name, "-O3", "-o", o.path(name), "-x", "c", "-")
	compiler.Stdin = bytes.NewReader(source)
	if output, err := compiler.CombinedOutput(); err != nil {
		o.Fatalf("%v: %v\n%s", compiler, err, output)
	}
	return o.path(name)
}

// runRanks returns the figures of rank 0.
func (o *openMPIJobs) runRanks(j job, seats []seat) figures {
	rank := []string{o.build("rank"), string(j.Loop.Step)}
	for _, n := range []int{j.Size, j.Loop.Window, j.Loop.Batch, int(j.warmUp().Microseconds()), int(j.Duration.Microseconds())} {
		rank = append(rank, strconv.Itoa(n))
	}
	var times []float64
	for line := range strings.FieldsSeq(o.launch(j, seats, rank)) {
		took, err := strconv.ParseFloat(line, 64)
		o.check(err)
		times = append(times, took)
	}
	if len(times) < j.Loop.Batch {
		o.Fatalf("%s timed only %d steps", openMPI, len(times))
	}
	return j.stepFigures(times)
}

// launch runs the command rank at each seat, and returns the output. The seats are either one
// or two with a core each, or any number, unpinned, on one loopback.
func (o *openMPIJobs) launch(j job, seats []seat, rank []string) string {
	var second *os.File
	var err error
	seats[min(1, len(seats)-1)].namespace.Do(func() { second, err = os.Open("/proc/thread-self/ns/net") })
	o.check(err)
	defer second.Close()
	// An empty environment keeps the caller's Open MPI settings out.
	command := []string{
		"-i", "PATH=" + os.Getenv("PATH"), "HOME=" + o.folder, "TMPDIR=" + o.folder,
		fmt.Sprintf("SECOND_NAMESPACE=/proc/%d/fd/%d", os.Getpid(), second.Fd()),
		mpirunProgram.name,
	}
	return seats[0].namespace.Run("env", append(command, o.arguments(j, seats, rank)...)...)
}

// arguments choose the transport and the places, and leave all tuning alone. So Open MPI
// spins, unless it sees that it has more ranks than cores, when it yields.
func (o *openMPIJobs) arguments(j job, seats []seat, rank []string) []string {
	device, transport := seats[0].device(), "tcp,self"
	if j.Contender == openMPIShared {
		transport = "vader,self"
	}
	arguments := []string{
		"--allow-run-as-root", "--timeout", strconv.Itoa(int((j.Duration + hangTimeout).Seconds())), "--bind-to", "none",
		"--mca", "pml", "ob1", "--mca", "btl", transport,
		"--mca", "btl_tcp_if_include", device, "--mca", "oob_tcp_if_include", device, "--mca", "plm_rsh_agent", o.path("agent"),
	}
	if seats[0].core == anyCore {
		return append(append(arguments, "--oversubscribe", "-n", strconv.Itoa(len(seats))), rank...)
	}
	for i, s := range seats {
		if i > 0 {
			arguments = append(arguments, ":")
		}
		if !s.ip.IsLoopback() {
			arguments = append(arguments, "--host", s.ip.String())
		}
		arguments = append(append(arguments, "-n", "1", "taskset", "-c", strconv.Itoa(s.core)), rank...)
	}
	return arguments
}
