//go:build linux

package main

import (
	"net/netip"
	"os"

	"github.com/srcp/srcp/internal/test/testlan"
)

const (
	overTCP, overAuto, overUDP = "tcp", "srcp auto", "srcp udp"
	// leastOverUDP is the ratio to TCP's calls that a user without privileges is owed.
	leastOverUDP = 0.9
)

// programRow is an ordinary program under one load.
type programRow struct {
	name string
	// program is a key of ordinaryPrograms.
	program string
	callers int
	// auto and udp are the least ratios to TCP's calls a second, or zero for no target.
	auto, udp float64
	// busy has the server also compute on every core.
	busy bool
}

var programRows = []programRow{
	{name: "echo", program: "echo", callers: 1, auto: 3, udp: leastOverUDP},
	{name: "handoff", program: "handoff", callers: 1, auto: 2.5, udp: leastOverUDP},
	{name: "http", program: "http", callers: 1, auto: 1.5, udp: leastOverUDP},
	{name: "grpc", program: "grpc", callers: 1, auto: 1.4, udp: leastOverUDP},
	{name: "http x64", program: "http", callers: 64, auto: 1.1, udp: leastOverUDP},
	{name: "grpc x64", program: "grpc", callers: 64, auto: 1, udp: leastOverUDP},
	{name: "echo x64", program: "echo", callers: 64, auto: 1.5, udp: leastOverUDP},
	{name: "echo x1000", program: "echo", callers: 1000, auto: 1.2, udp: leastOverUDP},
	{name: "dial", program: "dial", callers: 1, auto: 0.75},
	{name: "dial x16", program: "dial", callers: 16, auto: 0.75},
	{name: "endpoint x64", program: "multiplex", callers: 64, auto: 1, udp: leastOverUDP},
	{name: "raft", program: "raft", callers: 1, auto: 1.3, udp: leastOverUDP},
	{name: "echo busy", program: "echo", callers: 1, busy: true},
	{name: "http busy", program: "http", callers: 1, busy: true},
}

// layout is where a program's processes run.
type layout struct {
	name    string
	client  seat
	servers []seat
}

// programsSuite runs the same ordinary Go programs over SRCP and over TCP.
func programsSuite(r *run) { comparePrograms(r, programRows) }

func comparePrograms(r *run, rows []programRow) {
	pair, cluster := r.pairLayouts(), r.clusterLayouts()
	var names []string
	var targets []target
	for repeat := range r.repeats {
		for _, row := range rows {
			layouts := pair
			if row.program == "raft" {
				layouts = cluster
			}
			for _, at := range layouts {
				name := row.name + ", " + at.name
				// TCP runs next to both of those that are compared with it.
				for _, contender := range []string{overAuto, overTCP, overUDP} {
					if r.wanted(name, contender) {
						r.table.add(name, contender, r.runProgram(name, contender, row, at))
					}
				}
				if repeat == 0 {
					names, targets = append(names, name), append(targets, row.targets(name)...)
				}
			}
		}
	}
	r.report(targets...)
	r.summarizePrograms(names)
}

func (r *run) pairLayouts() []layout {
	at := r.onePair()
	r.skipTimeWait(at.client.namespace)
	return []layout{
		{"pinned", seat{at.client, at.clientCore}, []seat{{at.server, at.serverCore}}},
		{"unpinned", seat{at.client, anyCore}, []seat{{at.server, anyCore}}},
	}
}

// clusterLayouts has none that is pinned, since two cores are too few.
func (r *run) clusterLayouts() []layout {
	var seats []seat
	for _, host := range testlan.Bridged(r, 3).Hosts {
		seats = append(seats, seat{inside(host), anyCore})
	}
	return []layout{{"unpinned", seats[0], seats[1:]}}
}

// skipTimeWait frees a closed TCP connection's port at once. Dialling would otherwise
// use up the ports in seconds, and slow down before that as it searched for free ones.
func (r *run) skipTimeWait(host *testlan.Host) {
	var err error
	host.Do(func() { err = os.WriteFile("/proc/sys/net/ipv4/tcp_max_tw_buckets", []byte("0"), 0) })
	r.check(err)
}

func (row programRow) targets(name string) (targets []target) {
	if row.auto > 0 {
		targets = append(targets, versus(name, callsFigure, overAuto, overTCP).min(row.auto), versus(name, tailFigure, overAuto, overTCP).max(1))
	}
	if row.udp > 0 {
		targets = append(targets, versus(name, callsFigure, overUDP, overTCP).min(row.udp))
	}
	return targets
}

// runProgram returns the client's figures, which include the servers' processor time.
func (r *run) runProgram(name, contender string, row programRow, at layout) figures {
	j := newJob(contender, payloadSize, r.duration, at.servers[0].ip, at.client.ip)
	j.Row, j.Program, j.Peers, j.Busy = name, row.program, row.callers, row.busy
	j.OneProcessor = at.client.core != anyCore
	var servers []*process
	for rank, s := range at.servers {
		j.Role, j.Rank, j.Core, j.Server = "server", rank, s.core, netip.AddrPortFrom(s.ip, serverPort)
		p := r.start(s.station, j)
		p.next()
		servers, j.Servers = append(servers, p), append(j.Servers, runningServer{j.Server, p.cmd.Process.Pid})
	}
	j.Role, j.Rank, j.Core = "client", 0, at.client.core
	client := r.start(at.client.station, j)
	f := client.next()
	client.wait()
	for _, p := range servers {
		p.wait()
	}
	return f
}
