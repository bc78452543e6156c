//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	srcpcat, netcat = "srcpcat", "nc"
	secondsFigure   = "seconds"
	bothCPUFigure   = "CPU seconds"
	// fileSize is for a --time of a second or more.
	fileSize = 2e9
)

var netcatProgram = program{"nc.openbsd", "netcat-openbsd"}

// fileSuite sends a file through srcpcat and through nc, which take the same flags.
func fileSuite(r *run) {
	size := int64(fileSize * min(1, r.duration.Seconds()))
	name := short(float64(size)/1e9) + " GB file"
	cats := slices.DeleteFunc([]string{srcpcat, netcat}, func(contender string) bool { return !r.wanted(name, contender) })
	if len(cats) == 0 {
		return
	}
	at := r.onePair()
	programs := map[string]string{netcat: netcatProgram.name}
	if slices.Contains(cats, srcpcat) {
		programs[srcpcat] = r.buildCommand(srcpcat)
	}
	r.check(checkRoom(2 * size))
	input := r.memoryFile()
	r.check(fillRandomly(input, size))
	for range r.repeats {
		for _, contender := range cats {
			r.table.add(name, contender, r.transfer(programs[contender], at, input, size))
		}
		// Neither is always the one that finds memory as the other left it.
		slices.Reverse(cats)
	}
	r.report(versus(name, secondsFigure, srcpcat, netcat).max(1))
}

// buildCommand returns a path to a real command, which lasts only as long as we do.
func (r *run) buildCommand(name string) string {
	// An interrupt must wait for the folder to be removed.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/srcp/srcp").Output()
	if err != nil {
		r.Fatalf("this suite builds %s, so it needs Go and must be run in the source tree: %v", name, err)
	}
	folder, err := os.MkdirTemp("", "srcp")
	r.check(err)
	r.Cleanup(func() { _ = os.RemoveAll(folder) })
	build := exec.Command("go", "build", "-buildvcs=false", "-o", folder, "./cmd/"+name)
	build.Dir = strings.TrimSpace(string(root))
	if output, err := build.CombinedOutput(); err != nil {
		r.Fatalf("building %s: %v\n%s", name, err, output)
	}
	built, err := os.Open(filepath.Join(folder, name))
	r.check(err)
	r.Cleanup(func() { _ = built.Close() })
	r.check(errors.Join(os.RemoveAll(folder), context.Cause(ctx)))
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), built.Fd())
}

// transfer times one copy, from the sender's start until both ends have exited.
func (r *run) transfer(program string, at placement, input *os.File, size int64) figures {
	output := r.memoryFile()
	defer output.Close()
	// A virtual machine's first touch of a page can cost more than the whole transfer.
	r.check(errors.Join(unix.Fallocate(int(output.Fd()), 0, 0, size), output.Truncate(0)))
	_, err := input.Seek(0, io.SeekStart)
	r.check(err)
	address := []string{at.server.ip.String(), strconv.Itoa(serverPort)}
	listen, send := catCommand(program, at.serverCore, "-nvld", address), catCommand(program, at.clientCore, "-nvN", address)
	listen.Stdout, send.Stdin = output, input

	listener := r.startCat(at.server, listen)
	listener.awaitListening()
	start := time.Now()
	cpu := r.startCat(at.client, send).wait() + listener.wait()
	seconds := time.Since(start).Seconds()

	if err := compareFiles(input, output); err != nil {
		r.Fatalf("%v: %v", listen, err)
	}
	return figures{secondsFigure: seconds, bandwidthFigure: float64(size) * 8 / 1e9 / seconds, bothCPUFigure: cpu.Seconds()}
}

func catCommand(program string, core int, flags string, address []string) *exec.Cmd {
	cmd := exec.Command("taskset", append([]string{"-c", strconv.Itoa(core), program, flags}, address...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "SRCP_PATH=auto", "SRCP_DAEMON=/nonexistent/srcpd.sock"}
	return cmd
}

// catProcess is one end of a transfer.
type catProcess struct {
	run   *run
	cmd   *exec.Cmd
	log   *bufio.Reader
	limit *time.Timer
}

func (r *run) startCat(at station, cmd *exec.Cmd) catProcess {
	log, err := cmd.StderrPipe()
	r.check(err)
	at.namespace.Start(cmd)
	return catProcess{r, cmd, bufio.NewReader(log), time.AfterFunc(hangTimeout, func() { _ = cmd.Process.Kill() })}
}

func (p catProcess) awaitListening() {
	for said := ""; !strings.Contains(strings.ToLower(said), "listening on"); {
		line, err := p.log.ReadString('\n')
		if said += line; err != nil {
			p.run.Fatalf("%v ended without listening:\n%s", p.cmd, said)
		}
	}
}

// wait returns the processor time of the process's whole life.
func (p catProcess) wait() time.Duration {
	defer p.limit.Stop()
	said, err := io.ReadAll(p.log)
	if err = errors.Join(err, p.cmd.Wait()); err != nil {
		p.run.Fatalf("%v: %v\n%s", p.cmd, err, said)
	}
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}
