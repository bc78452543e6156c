//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
)

// hangTimeout is how much longer than its job a process may take.
const hangTimeout = 2 * time.Minute

// station is where a process runs: in a namespace, on this host, or on the other.
type station struct {
	ip        netip.Addr
	namespace *testlan.Host
	remote    bool
}

func inside(h *testlan.Host) station { return station{ip: h.IP4, namespace: h} }

// process is a running job.
type process struct {
	run  *run
	name string
	// cmd is nil on the other host.
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *json.Decoder
	limit  *time.Timer
}

func (j *job) command() *exec.Cmd {
	cmd := exec.Command("/proc/self/exe")
	cmd.Env, cmd.Stderr = j.environment(), os.Stderr
	// The signal follows the thread that starts it, and no thread of ours ends early.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (r *run) start(at station, j job) *process {
	p := &process{run: r, name: j.Contender + " " + j.name()}
	if at.remote {
		conn, err := startRemotely(at.ip, j)
		r.check(err)
		p.input, p.output = halfCloser{conn}, json.NewDecoder(conn)
		p.limit = time.AfterFunc(j.Duration+hangTimeout, func() { _ = conn.Close() })
		return p
	}
	if r.profile != "" {
		j.Profile = filepath.Join(r.profile, j.profileName())
	}
	p.cmd = j.command()
	input, err := p.cmd.StdinPipe()
	r.check(err)
	output, err := p.cmd.StdoutPipe()
	r.check(err)
	if at.namespace != nil {
		at.namespace.Start(p.cmd)
	} else {
		r.check(p.cmd.Start())
		r.Cleanup(func() { _ = p.cmd.Process.Kill() })
	}
	p.input, p.output = input, json.NewDecoder(output)
	p.limit = time.AfterFunc(j.Duration+hangTimeout, func() { _ = p.cmd.Process.Kill() })
	return p
}

// next waits for the process's next figures.
func (p *process) next() (f figures) {
	if err := p.output.Decode(&f); err != nil {
		p.run.Fatalf("%s gave no result: %v", p.name, err)
	}
	return f
}

// proceed starts the next step of a process that waits for it.
func (p *process) proceed() {
	_, err := fmt.Fprintln(p.input)
	p.run.check(err)
}

// wait lets the process end, which it must do well.
func (p *process) wait() {
	p.input.Close()
	if p.cmd == nil {
		if status := p.next()[exitFigure]; status != 0 {
			p.run.Fatalf("%s: exit status %v on the server, whose log says why", p.name, status)
		}
	} else if err := p.cmd.Wait(); err != nil {
		p.run.Fatalf("%s: %v", p.name, err)
	}
	p.limit.Stop()
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
	p.limit.Stop()
}
