//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
)

// mpiWork is a step that all ranks repeat.
type mpiWork struct {
	name string
	mpiLoop
	size int
	// oneBatch ignores --time.
	oneBatch bool
}

// streamWindow keeps the link full, yet lets the messages stay in the cache, as the
// single buffer of osu_bw does.
const streamWindow = 16

var (
	mpiTrips     = mpiWork{name: "8 B ping-pong", size: 8, mpiLoop: mpiLoop{Step: pingPongStep, Window: 1, Batch: leastTrips}}
	mpiAllreduce = mpiWork{name: "8 B Allreduce", size: 8, mpiLoop: mpiLoop{Step: allreduceStep, Batch: leastTrips}}
	mpiBulkTrips = mpiWork{name: "1 MiB ping-pong", size: 1 << 20, mpiLoop: mpiLoop{Step: pingPongStep, Window: 1, Batch: 16}}
	mpiStream    = mpiWork{name: "1 MiB stream", size: 1 << 20, mpiLoop: mpiLoop{Step: streamStep, Window: streamWindow, Batch: 2}}
)

func mpiBarriers(ranks int) mpiWork {
	const barriers = 1000
	return mpiWork{name: fmt.Sprintf("%d barriers, %d ranks", barriers, ranks), oneBatch: true, mpiLoop: mpiLoop{Step: barrierStep, Batch: barriers}}
}

// seat is where a rank runs.
type seat struct {
	station
	core int
}

// mpiSuite is package mpi beside Open MPI, on a pair with a core at each end.
func mpiSuite(r *run) {
	at := r.onePair()
	pair, theirs := []seat{{at.client, at.clientCore}, {at.server, at.serverCore}}, &openMPIJobs{run: r}
	for range r.repeats {
		for _, w := range []mpiWork{mpiTrips, mpiAllreduce, mpiBulkTrips, mpiStream} {
			r.measureMPI(w, pair, theirs, "srcp auto", openMPI, "srcp xdp", "srcp udp")
		}
	}
	var targets []target
	for _, ours := range []string{"srcp auto", "srcp xdp", "srcp udp"} {
		targets = append(targets,
			versus(mpiTrips.name, medianFigure, ours, openMPI).max(0.7), versus(mpiAllreduce.name, medianFigure, ours, openMPI).max(0.7),
			versus(mpiBulkTrips.name, bandwidthFigure, ours, openMPI).min(0.8), versus(mpiStream.name, bandwidthFigure, ours, openMPI).min(0.8))
	}
	r.report(targets...)
}

func (r *run) measureMPI(w mpiWork, seats []seat, theirs *openMPIJobs, contenders ...string) {
	for _, contender := range contenders {
		if !r.wanted(w.name, contender) {
			continue
		}
		j := newJob(contender, w.size, r.duration, seats[0].ip, seats[1].ip)
		if j.Role, j.Loop, j.Ranks = "rank", w.mpiLoop, len(seats); w.oneBatch {
			j.Duration = 0
		}
		launch := r.runRanks
		if contender == openMPI || contender == openMPIShared {
			launch = theirs.runRanks
		}
		for _, s := range seats[:2] {
			if s.namespace.XDPAttached() {
				r.Fatalf("%s would pay for an XDP program that is not its own", contender)
			}
		}
		before := r.received(seats[1].station)
		f := launch(j, seats)
		if shares := contender == openMPIShared || contender == overAuto && seats[1].ip.IsLoopback(); !shares {
			r.check(j.checkCrossed(f[stepsFigure], before, r.received(seats[1].station)))
		}
		delete(f, stepsFigure)
		r.table.add(w.name, contender, f)
	}
}

// runRanks returns the figures of rank 0.
func (r *run) runRanks(j job, seats []seat) figures {
	ranks := make([]*process, len(seats))
	for rank, s := range seats {
		j.Rank, j.Core, j.OneProcessor = rank, s.core, s.core != anyCore
		ranks[rank] = r.start(s.station, j)
	}
	f := ranks[0].next()
	for _, p := range ranks {
		p.wait()
	}
	return f
}

// linkCounters are what an interface has received, before XDP takes any of it.
type linkCounters struct{ bytes, packets float64 }

func (r *run) received(at station) (c linkCounters) {
	var table []byte
	var err error
	at.namespace.Do(func() { table, err = os.ReadFile("/proc/thread-self/net/dev") })
	r.check(err)
	_, row, _ := strings.Cut(string(table), " "+at.device()+":")
	_, err = fmt.Sscan(row, &c.bytes, &c.packets)
	r.check(err)
	return c
}

// device is the interface of a station in a namespace.
func (s station) device() string {
	if s.ip.IsLoopback() {
		return "lo"
	}
	return "eth0"
}

// checkCrossed makes sure that rank 1's messages took no short cut, such as shared memory.
func (j *job) checkCrossed(steps float64, before, after linkCounters) error {
	bytes, packets := after.bytes-before.bytes, after.packets-before.packets
	if packets < steps || bytes < steps*float64(j.Size*max(1, j.Loop.Window)) {
		return fmt.Errorf("%s took %.0f %s steps, but the link carried only %.0f bytes in %.0f packets", j.Contender, steps, j.Loop.Step, bytes, packets)
	}
	return nil
}
