//go:build linux

package main

import (
	"fmt"
	"math"
	"strings"
)

var (
	sweep           = work{name: "sweep", server: "reply", client: "prtt", size: maxSize}
	sweepContenders = []string{"srcp auto", "srcp xdp", "srcp udp", "tcp", "tcp spinning"}
)

// workMark joins a work's name to a figure's, since one process measures many works.
const workMark = "|"

const modelsNote = `One-way times are half the median round trip.
L+2o is the one-way time of 1 B, which Netgauge prints as L. Our L is that less twice the
sender's o: it is negative if sending overlaps delivery, as on veth. SRCP sends the first few
small messages of a train at once and packs the rest, so its g is a mean of the two.
The fits use 1 B, 4 B, 16 B and so on, and their errors are for the sizes between.
`

// modelsSuite describes a network by a sweep of sizes, LogGP and Hockney's model.
func modelsSuite(r *run) {
	at := r.onePair()
	for range r.repeats {
		for _, contender := range sweepContenders {
			if r.wanted(sweep.name, contender) {
				r.fileSweep(contender, r.once(contender, sweep, at))
			}
		}
	}
	r.checkFitter()
	r.report()
	fmt.Fprint(r.out, modelsNote)
}

// flatten leaves out what a degenerate fit made infinite, which JSON cannot hold.
func (e evaluation) flatten() figures {
	all := figures{}
	add := func(work string, f figures) {
		for name, value := range f {
			if !math.IsNaN(value) && !math.IsInf(value, 0) {
				all[work+workMark+name] = value
			}
		}
	}
	for _, trip := range e.trips {
		add(pingPongWork(trip.size), figures{oneWayFigure: trip.time / 2, bandwidthFigure: gigabits(float64(trip.size), trip.time/2)})
	}
	add(logGPWork, e.logGP())
	add(hockneyWork, e.hockney())
	return all
}

// fileSweep undoes flatten. The link's own figures are for the whole sweep.
func (r *run) fileSweep(contender string, all figures) {
	byWork := map[string]figures{}
	for key, value := range all {
		name, figure, marked := strings.Cut(key, workMark)
		if !marked {
			name, figure = sweep.name, key
		}
		if byWork[name] == nil {
			byWork[name] = figures{}
		}
		byWork[name][figure] = value
	}
	var names []string
	for _, size := range sweepSizes() {
		names = append(names, pingPongWork(size))
	}
	for _, name := range append(names, sweep.name, logGPWork, hockneyWork) {
		if f := byWork[name]; f != nil {
			r.table.add(name, contender, f)
		}
	}
}

// checkFitter files a simulated link's true parameters beside the fitted ones.
func (r *run) checkFitter() {
	add := func(row string, logGP, hockney figures) {
		r.table.add(logGPWork+" on a simulated link", row, logGP)
		r.table.add(hockneyWork+" on a simulated link", row, hockney)
	}
	fit := func(row string, l *modelLink) {
		e, err := evaluate(l.prtt)
		r.check(err)
		add(row, e.logGP(), e.hockney())
	}
	plain := newModelLink(1, 0)
	logGP, hockney := plain.truth()
	add("true", logGP, hockney)
	fit("fitted", plain)
	fit("fitted across a protocol change", newModelLink(1, modelEagerLimit))
}
