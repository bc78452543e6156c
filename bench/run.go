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
	"strings"
	"time"

	"github.com/srcp/srcp/internal/testlan"
)

const (
	serverPort, clientPort = 7000, 7001
	// patience is how much longer than its job a process may take.
	patience = 2 * time.Minute
)

// run is one suite in progress.
type run struct {
	options
	testlan.TB
	out   io.Writer
	table table
}

// process is a running job.
type process struct {
	run    *run
	name   string
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *json.Decoder
	limit  *time.Timer
}

func (r *run) start(host *testlan.Host, j job) *process {
	if r.profile != "" {
		j.Profile = filepath.Join(r.profile, j.Role+".prof")
	}
	self, err := os.Executable()
	r.check(err)
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = j.environment(), os.Stderr
	input, err := cmd.StdinPipe()
	r.check(err)
	output, err := cmd.StdoutPipe()
	r.check(err)
	host.Start(cmd)
	limit := time.AfterFunc(j.Duration+patience, func() { _ = cmd.Process.Kill() })
	return &process{r, j.Contender + " " + j.Role, cmd, input, json.NewDecoder(output), limit}
}

func (r *run) check(err error) {
	if err != nil {
		r.Fatalf("%v", err)
	}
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
	if err := p.cmd.Wait(); err != nil {
		p.run.Fatalf("%s: %v", p.name, err)
	}
	p.limit.Stop()
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
	p.limit.Stop()
}

// work is a kind of measurement between two processes.
type work struct {
	name           string
	server, client string
	size           int
}

var (
	roundTrips = work{"64 B round trip", "echo", "ping", 64}
	messages   = work{"64 B messages", "sink", "source", 64}
	bulk       = work{"64 KiB messages", "sink", "source", 64 << 10}
)

// placement is where the processes run.
type placement struct {
	client, server         *testlan.Host
	clientCore, serverCore int
	// daemonCore is for srcpd, which runs beside a client that needs it.
	daemonCore int
	// allProcessors leaves GOMAXPROCS alone. Otherwise it is 1.
	allProcessors bool
}

// measure runs w once for each contender, and files the client's figures under name.
func (r *run) measure(name string, w work, at placement, contenders ...string) {
	for _, contender := range contenders {
		if !r.only.MatchString(name + "/" + contender) {
			continue
		}
		if at.client.XDPAttached() || at.server.XDPAttached() {
			r.Fatalf("an XDP program was left attached before %s", contender)
		}
		j := r.newJob(contender, w, at)
		server := r.startServer(j, w, at)
		var daemon *daemon
		if strings.Contains(contender, "daemon") {
			daemon = r.startDaemon(at.client, at.daemonCore)
			j.Daemon = daemon.socket
		}
		client := r.startClient(j, w, at)
		r.table.add(name, contender, client.next())
		client.wait()
		server.wait()
		if daemon != nil {
			daemon.stop()
		}
	}
}

func (r *run) newJob(contender string, w work, at placement) job {
	return job{
		Contender: contender, Size: w.size, Duration: r.duration, OneProcessor: !at.allProcessors,
		Server: netip.AddrPortFrom(at.server.IP4, serverPort), Client: netip.AddrPortFrom(at.client.IP4, clientPort),
	}
}

// startServer returns once it is listening.
func (r *run) startServer(j job, w work, at placement) *process {
	j.Role, j.Core = w.server, at.serverCore
	server := r.start(at.server, j)
	server.next()
	return server
}

func (r *run) startClient(j job, w work, at placement) *process {
	j.Role, j.Core = w.client, at.clientCore
	return r.start(at.client, j)
}
