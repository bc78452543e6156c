//go:build linux

package main

import (
	"fmt"

	"github.com/srcp/srcp/internal/test/testlan"
)

// speedSuite is one pair, with a core at each end. Contenders that a target compares
// run close together.
func speedSuite(r *run) {
	at := r.onePair()
	for range r.repeats {
		r.measure(roundTrips.name, roundTrips, at,
			"tcp", "srcp auto key", "srcp auto", "bare xdp", "srcp xdp", "srcp xdp key", "tcp spinning", "bare udp", "srcp udp", "srcp udp key",
			"srcp daemon", "srcp daemon key", "tls", "quic-go", "kcp-go", "libfabric rxd", "ucx tcp")
		r.measure(messages.name, messages, at,
			"quic-go", "tcp", "srcp auto", "tcp bufio", "srcp auto batch", "srcp auto key", "srcp xdp", "srcp xdp key", "srcp udp", "srcp udp key",
			"srcp daemon", "srcp daemon key", "tls", "kcp-go", "ucx tcp")
		r.measure(bulk.name, bulk, at,
			"tcp cubic", "srcp auto", "tcp", "srcp udp", "srcp udp key", "tls", "srcp auto key", "quic-go", "bare xdp", "srcp xdp", "srcp xdp key",
			"srcp daemon", "srcp daemon key", "kcp-go", "ucx tcp")
	}
	trip := func(contender, peer string) target { return versus(roundTrips.name, medianFigure, contender, peer) }
	rate := func(contender, peer string) target { return versus(messages.name, rateFigure, contender, peer) }
	bandwidth := func(contender, peer string) target { return versus(bulk.name, bandwidthFigure, contender, peer) }
	var targets []target
	for _, ours := range []string{"srcp xdp", "srcp auto"} {
		targets = append(targets, trip(ours, "bare xdp").max(floorMargin),
			trip(ours, "tcp spinning").max(0.55).unlessBelow("bare xdp"), trip(ours, "tcp").max(0.1).unlessBelow("bare xdp"))
	}
	targets = append(targets, versus(roundTrips.name, tailFigure, "srcp xdp", "tcp spinning").max(0.75).unlessBelow("bare xdp"), trip("srcp udp", "bare udp").max(1.15))
	for _, ours := range []string{"srcp auto", "srcp xdp", "srcp udp", "srcp daemon"} {
		targets = append(targets, trip(ours+" key", ours).max(1.15))
	}
	r.report(append(targets,
		rate("srcp auto", "tcp").min(100), rate("srcp auto", "quic-go").min(10), rate("srcp auto batch", "tcp bufio").min(1),
		bandwidth("srcp auto", "tcp").min(1), bandwidth("srcp udp", "tcp").min(1), bandwidth("srcp xdp", "bare xdp").min(0.85),
		bandwidth("srcp auto key", "tls").min(1), bandwidth("srcp auto key", "quic-go").min(4))...)
}

// wireSuite is bulk with segmentation offloads off, so that every frame is one that
// a wire could carry.
func wireSuite(r *run) {
	at := r.onePair(testlan.Wire())
	for range r.repeats {
		r.measure(bulk.name+", offloads off", bulk, at, "srcp auto", "tcp", "srcp udp", "srcp xdp", "bare xdp", "srcp auto key", "tls", "quic-go", "kcp-go")
	}
	r.report()
}

// latencySuite is round trips that are due at a fixed rate, however the last one fared.
func latencySuite(r *run) {
	at := r.onePair()
	for range r.repeats {
		for _, rate := range []float64{1000, 10_000} {
			w := work{name: fmt.Sprintf("%.0f requests a second", rate), server: "echo", client: "pace", size: 64, rate: rate}
			r.measure(w.name, w, at, "srcp auto", "srcp udp", "srcp daemon", "tcp", "tcp spinning", "quic-go", "kcp-go")
		}
	}
	r.report()
}
