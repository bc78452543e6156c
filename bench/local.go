//go:build linux

package main

import (
	"context"
	"net"
	"net/netip"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

const overUnix, overConn = "unix", "srcp auto conn"

var localEchoes = programRow{name: "echo x64", program: "echo", callers: 64}

// localSuite is processes on one host, beside the other ways that they have to talk.
func localSuite(r *run) { compareLocal(r, 64) }

func compareLocal(r *run, crowdSize int) {
	host, _ := testlan.Pair(r)
	here := station{ip: netip.MustParseAddr("127.0.0.1"), namespace: host}
	at := placement{client: here, server: here, serverCore: 1}
	pair, crowd := []seat{{here, at.clientCore}, {here, at.serverCore}}, make([]seat, crowdSize)
	for rank := range crowd {
		crowd[rank] = seat{here, anyCore}
	}
	theirs, barriers := &openMPIJobs{run: r}, mpiBarriers(crowdSize)
	for range r.repeats {
		r.measure(roundTrips.name, roundTrips, at, overAuto, overUnix, overConn, "srcp auto key", overUDP, overTCP)
		r.measure(bulk.name, bulk, at, overUnix, overConn, overTCP, overAuto, "srcp auto key", overUDP)
		for _, contender := range []string{overAuto, overUnix, overUDP} {
			if r.wanted(localEchoes.name, contender) {
				r.table.add(localEchoes.name, contender, r.runProgram(localEchoes.name, contender, localEchoes, layout{client: pair[0], servers: pair[1:]}))
			}
		}
		for _, w := range []mpiWork{mpiTrips, mpiAllreduce, mpiBulkTrips} {
			r.measureMPI(w, pair, theirs, overAuto, openMPIShared, overUDP)
		}
		r.measureMPI(barriers, crowd, theirs, overAuto, openMPI)
	}
	r.report(
		versus(roundTrips.name, medianFigure, overAuto, overUnix).max(0.15), versus(roundTrips.name, medianFigure, overConn, overUnix).max(0.15),
		versus(bulk.name, bandwidthFigure, overConn, overUnix).min(1.5), versus(bulk.name, bandwidthFigure, overConn, overTCP).min(1.5),
		versus(localEchoes.name, callsFigure, overAuto, overUnix).min(1.5),
		versus(mpiTrips.name, medianFigure, overAuto, openMPIShared).max(2), versus(mpiAllreduce.name, medianFigure, overAuto, openMPIShared).max(2),
		versus(mpiBulkTrips.name, bandwidthFigure, overAuto, openMPIShared).min(0.9),
		versus(barriers.name, secondsFigure, overAuto, openMPI).max(1))
}

// unixName is abstract, so it stays inside the benchmark's namespace.
func unixName(address string) string { return "@bench/" + address }

// unixContender is a Unix stream socket through package net.
type unixContender struct{}

func (unixContender) listen(j *job) (func() (link, error), error) {
	return acceptOne(net.Listen("unix", unixName(j.Server.String())))
}

func (unixContender) dial(j *job) (link, error) {
	conn, err := net.Dial("unix", unixName(j.Server.String()))
	return newStreamLink(conn), err
}

func acceptOne(l net.Listener, err error) (func() (link, error), error) {
	return func() (link, error) {
		defer l.Close()
		conn, err := l.Accept()
		return newStreamLink(conn), err
	}, err
}

// connContender is srcp.Conn, used just as the other streams are.
type connContender struct{}

func (connContender) listen(j *job) (func() (link, error), error) {
	return acceptOne(srcp.ListenStream(j.Server.String(), srcp.Config{}))
}

func (connContender) dial(j *job) (link, error) {
	conn, err := srcp.Dial(context.Background(), j.Server.String(), srcp.Config{})
	return connLink{newStreamLink(conn), conn}, err
}

type connLink struct {
	streamLink
	conn *srcp.Conn
}

func (l connLink) figures() figures { return pathShares(l.conn.Stats()) }
