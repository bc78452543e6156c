package run

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestStreamsStayApart(t *testing.T) {
	p := srcprun(t, "-n", "2", "--label", "sh", "-c", `printf 'a\n\n'; printf b >&2; echo c >&2`).exits(0)
	equal(t, sorted(&p.stdout), "[0] \n[0] a\n[1] \n[1] a\n")
	equal(t, sorted(&p.stderr), "[0] bc\n[1] bc\n")
}

func TestLinesStayWholeInOneFile(t *testing.T) {
	p := script(t, 4, `for i in $(seq 500); do printf o$SRCP_RANK; printf e$SRCP_RANK >&2; echo $SRCP_RANK; echo $SRCP_RANK >&2; done`)
	p.Stderr = p.Stdout
	want := ""
	for _, stream := range "eo" {
		for rank := range 4 {
			want += strings.Repeat(fmt.Sprintf("%c%d%[2]d\n", stream, rank), 500)
		}
	}
	equal(t, sorted(&p.exits(0).stdout), want)
}

func TestLastLinesWithoutNewlines(t *testing.T) {
	equal(t, script(t, 3, "printf end").exits(0).stdout.String(), "end\nend\nend")
	p := script(t, 1, "printf oops >&2; exit 3").exits(3)
	equal(t, p.stderr.String(), "oops\nsrcprun: rank 0 exited with status 3\n")
}

// The ranks meet halfway through their lines, so neither may wait for the other's to end.
func TestHugeLinesStayWhole(t *testing.T) {
	p := script(t, 2, `half() { head -c 1000000 /dev/zero | tr '\0' $SRCP_RANK; }; half; allreduce >&2; half; echo`)
	p.setenv("TMPDIR=" + p.Dir).exits(0)
	equal(t, sorted(&p.stdout), strings.Repeat("0", 2e6)+"\n"+strings.Repeat("1", 2e6)+"\n")
	left, err := os.ReadDir(p.Dir)
	must(t, err)
	equal(t, len(left), 0)
}

func TestHugeLineTakesBoundedMemory(t *testing.T) {
	const lineKiB = 128 << 10
	p := script(t, 2, fmt.Sprintf(`[ $SRCP_RANK = 1 ] || { head -c %dK /dev/zero; grep VmHWM /proc/$PPID/status >&2; }`, lineKiB))
	p.Stdout = nil
	var peakKiB int
	_, err := fmt.Sscanf(p.exits(0).stderr.String(), "VmHWM: %d", &peakKiB)
	must(t, err)
	if peakKiB > lineKiB*3/4 {
		t.Errorf("a line of %d KiB took %d KiB", lineKiB, peakKiB)
	}
}

func TestBinaryDataPassesThroughRankZeroAlone(t *testing.T) {
	data := make([]byte, 2<<20)
	_, _ = rand.Read(data[:1<<20])
	for _, p := range []*process{script(t, 1, "cat"), script(t, 3, "cat"), script(t, 3, "cat").setenv("TMPDIR=/nonexistent")} {
		p.Stdin = bytes.NewReader(data)
		equal(t, p.exits(0).stdout.String(), string(data))
	}
	p := srcprun(t, "-n", "3", "--label", "cat")
	p.Stdin = strings.NewReader("mine\n")
	equal(t, p.exits(0).stdout.String(), "[0] mine\n")
}

// pipeStdout starts the process, and returns the only other end of its standard output.
func (p *process) pipeStdout() *os.File {
	r, w, err := os.Pipe()
	must(p.t, err)
	defer w.Close()
	p.t.Cleanup(func() { _ = r.Close() })
	must(p.t, r.SetReadDeadline(time.Now().Add(patience)))
	p.Stdout = w
	p.start()
	return r
}

func TestClosedOutputEndsTheJob(t *testing.T) {
	p := srcprun(t, "-n", "2", "yes")
	r := p.pipeStdout()
	line, err := bufio.NewReader(r).ReadString('\n')
	must(t, err)
	equal(t, line, "y\n")
	must(t, r.Close())
	equal(t, p.exits(141).stderr.String(), "")
}

func TestFullDiskIsAFailure(t *testing.T) {
	p := command(t, "sh", "-c", "exec srcprun -n 2 printf last >/dev/full").exits(1)
	contains(t, &p.stderr, "no space left")
}

func TestSlowReaderLosesNothing(t *testing.T) {
	t.Parallel()
	p := script(t, 2, "yes | head -c 60000; echo done >&2")
	r := p.pipeStdout()
	await(t, "the ranks to end", func() bool { return p.stderr.String() == "done\ndone\n" })
	time.Sleep(2 * drainTime)
	text, err := io.ReadAll(r)
	must(t, err)
	equal(t, len(text), 120000)
	p.exits(0)
}

func TestStuckReaderDoesNotDefeatSIGTERM(t *testing.T) {
	t.Parallel()
	p := script(t, 1, "yes | head -c 100000; echo full >&2; exec sleep 1000")
	p.pipeStdout()
	await(t, "the pipe to fill", func() bool { return p.stderr.String() != "" })
	must(t, p.Process.Signal(syscall.SIGTERM))
	p.exits(143)
}

func TestChildThatKeepsAPipeDoesNotHoldTheJob(t *testing.T) {
	t.Parallel()
	p := script(t, 2, "sleep 1000 & echo pid $!; while echo noise >&2; do sleep 0.01; done & printf last").start()
	for _, pid := range p.pids(2) {
		t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGKILL) })
	}
	equal(t, strings.Count(p.exits(0).stdout.String(), "last"), 2)
}
