//go:build linux

package main

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// exampleWork is a program from examples, which has a twin of the same name in openmpi.
type exampleWork struct {
	program string
	size    int
	// repeats is how many runs a --time of one second stands for. All contenders must make as
	// many for their results to agree, and these take Open MPI about a third of a second.
	repeats float64
}

// At these sizes most of Open MPI's time goes on communication, as aloneFigure shows.
var exampleWorks = []exampleWork{{"samplesort", 64, 8000}, {"samplesort", 1024, 4000}, {"cg", 500, 200}, {"cg", 4000, 100}}

// aloneFigure is the time of one rank with its share of the work, and nobody to talk to.
const aloneFigure = "µs without communication"

func (w exampleWork) name() string { return fmt.Sprintf("%s of %d", w.program, w.size) }

// exampleJobs runs the examples and their twins.
type exampleJobs struct {
	*run
	theirs *openMPIJobs
	// folder holds the examples.
	folder string
}

// examplesSuite is the sample sort and the conjugate gradient solver beside their twins in C
// on Open MPI, on a pair with a core at each end.
func examplesSuite(r *run) {
	at := r.onePair()
	pair, e := []seat{{at.client, at.clientCore}, {at.server, at.serverCore}}, newExampleJobs(r)
	for repeat := range r.repeats {
		for _, w := range exampleWorks {
			e.compare(w, pair, repeat == 0)
		}
	}
	var targets []target
	for _, ours := range []string{overAuto, overUDP} {
		for _, w := range exampleWorks {
			targets = append(targets, versus(w.name(), meanFigure, ours, openMPI).max(1.2))
		}
	}
	r.report(targets...)
}

func newExampleJobs(r *run) *exampleJobs {
	folder, err := os.MkdirTemp("", "srcp")
	r.check(err)
	r.Cleanup(func() { _ = os.RemoveAll(folder) })
	const examples = "github.com/srcp/srcp/examples/"
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", folder, examples+"samplesort", examples+"cg").CombinedOutput(); err != nil {
		r.Fatalf("the examples suite builds its programs, so it needs Go and must be run in the source tree: %v\n%s", err, output)
	}
	return &exampleJobs{r, &openMPIJobs{run: r}, folder}
}

// compare times each contender, and makes sure that all print the same result.
func (e *exampleJobs) compare(w exampleWork, pair []seat, alsoAlone bool) {
	repeats, results := max(1, int(w.repeats*e.duration.Seconds())), map[string]string{}
	for _, contender := range []string{overAuto, openMPI, overUDP} {
		if !e.wanted(w.name(), contender) {
			continue
		}
		before := e.received(pair[1].station)
		result, mean := e.time(contender, w.program, w.size, repeats, pair)
		if packets := e.received(pair[1].station).packets - before.packets; packets < float64(repeats) {
			e.Fatalf("%s ran %s %d times, but the link carried only %.0f packets", contender, w.name(), repeats, packets)
		}
		if results[result] = contender; len(results) > 1 {
			e.Fatalf("the results of %s differ: %q", w.name(), results)
		}
		f := figures{meanFigure: mean}
		if alsoAlone && contender != overUDP {
			_, f[aloneFigure] = e.time(contender, w.program, w.size/len(pair), repeats, pair[:1])
		}
		e.table.add(w.name(), contender, f)
	}
}

// time returns a program's result, and the microseconds that each run took.
func (e *exampleJobs) time(contender, program string, size, repeats int, seats []seat) (result string, mean float64) {
	var output string
	if contender == openMPI {
		output = e.theirs.launch(job{Contender: contender, Duration: e.duration}, seats, []string{e.theirs.build(program), strconv.Itoa(size), strconv.Itoa(repeats)})
	} else {
		output = e.launch(contender, seats, filepath.Join(e.folder, program), "-size", strconv.Itoa(size), "-repeats", strconv.Itoa(repeats))
	}
	result, timing, _ := strings.Cut(output, "\n")
	if _, err := fmt.Sscanf(timing, "%f µs each", &mean); err != nil {
		e.Fatalf("%s on %s printed no time: %q", program, contender, output)
	}
	return result, mean
}

// launch runs a command as a rank at each seat, and returns the output of rank 0.
func (e *exampleJobs) launch(contender string, seats []seat, command ...string) string {
	ctx, cancel := context.WithTimeout(context.Background(), e.duration+hangTimeout)
	defer cancel()
	ranks, outputs := make([]*exec.Cmd, len(seats)), make([]strings.Builder, len(seats))
	for rank, s := range seats {
		cmd := exec.CommandContext(ctx, "taskset", append([]string{"-c", strconv.Itoa(s.core)}, command...)...)
		cmd.Env = []string{
			fmt.Sprint("SRCP_RANK=", rank), fmt.Sprint("SRCP_SIZE=", len(seats)), "SRCP_SERVER=" + netip.AddrPortFrom(seats[0].ip, serverPort).String(),
			"SRCP_PATH=" + strings.TrimPrefix(contender, "srcp "), "SRCP_DAEMON=/nonexistent/srcpd.sock",
		}
		cmd.Stdout, cmd.Stderr, ranks[rank] = &outputs[rank], os.Stderr, cmd
		s.namespace.Start(cmd)
	}
	for _, cmd := range ranks {
		if err := cmd.Wait(); err != nil {
			e.Fatalf("%v: %v", cmd, err)
		}
	}
	return outputs[0].String()
}
