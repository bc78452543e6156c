//go:build linux

package main

import (
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
)

const serverPort, clientPort = 7000, 7001

// run is one suite in progress.
type run struct {
	options
	testlan.TB
	out      io.Writer
	table    table
	verdicts []verdict
	// absent holds the contenders that have been reported as not installed.
	absent map[string]bool
}

func (r *run) check(err error) {
	if err != nil {
		r.Fatalf("%v", err)
	}
}

// work is a kind of measurement between two processes.
type work struct {
	name           string
	server, client string
	size           int
	// rate is the messages offered in a second, for the roles that pace them.
	rate float64
}

var (
	roundTrips = work{name: "64 B round trip", server: "echo", client: "ping", size: 64}
	messages   = work{name: "64 B messages", server: "sink", client: "source", size: 64}
	bulk       = work{name: "64 KiB messages", server: "sink", client: "source", size: 64 << 10}
)

// placement is where the processes run.
type placement struct {
	client, server         station
	clientCore, serverCore int
	// daemonCore is for srcpd, which runs beside a client that needs it.
	daemonCore int
	// allProcessors leaves GOMAXPROCS alone. Otherwise it is 1.
	allProcessors bool
}

// onePair is a direct pair, or else the two real hosts, with a core at each end.
func (r *run) onePair(options ...testlan.Option) placement {
	if r.server.IsValid() {
		local, err := addressTowards(r.server)
		r.check(err)
		return placement{client: station{ip: local}, server: station{ip: r.server, remote: true}, serverCore: 1, daemonCore: 1}
	}
	a, b := testlan.Pair(r, options...)
	return placement{client: inside(a), server: inside(b), serverCore: 1}
}

// measure runs w once for each contender, and files the figures under name.
func (r *run) measure(name string, w work, at placement, contenders ...string) {
	for _, contender := range contenders {
		if r.wanted(name, contender) {
			r.table.add(name, contender, r.once(contender, w, at))
		}
	}
}

// wanted says, the first time, that a contender is left out for want of its program.
func (r *run) wanted(name, contender string) bool {
	if !r.only.MatchString(name + "/" + contender) {
		return false
	}
	err := installed(contender)
	if err != nil && !r.absent[contender] {
		if r.absent == nil {
			r.absent = map[string]bool{}
		}
		r.absent[contender] = true
		fmt.Fprintf(r.out, "%s is left out: %v\n", contender, err)
	}
	return err == nil
}

// once returns the sum of the client's figures and the server's.
func (r *run) once(contender string, w work, at placement) figures {
	j := r.newJob(contender, w, at)
	server := r.startServer(j, w, at)
	if strings.Contains(contender, "daemon") {
		daemon := r.startDaemon(at, at.client, at.daemonCore)
		defer daemon.stop()
		j.Daemon = daemon.socket
	}
	client := r.startClient(j, w, at)
	f := client.next()
	client.wait()
	for name, value := range server.next() {
		f[name] += value
	}
	server.wait()
	return f
}

func newJob(contender string, size int, duration time.Duration, server, client netip.Addr) job {
	return job{
		Contender: contender, Size: size, Duration: duration, OneProcessor: true, Alone: true,
		Server: netip.AddrPortFrom(server, serverPort), Client: netip.AddrPortFrom(client, clientPort),
	}
}

func (r *run) newJob(contender string, w work, at placement) job {
	j := newJob(contender, w.size, r.duration, at.server.ip, at.client.ip)
	j.OneProcessor, j.Rate = !at.allProcessors, w.rate
	return j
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
