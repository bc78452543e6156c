//go:build linux

package main

import "github.com/srcp/srcp/internal/test/testlan"

// lossSuite is a bridge that drops 1% of the frames each way, with offloads off.
func lossSuite(r *run) {
	const lossyTrips, lossyBulk, cleanBulk = "round trip, 1% loss", "bulk, 1% loss", "bulk, no loss"
	lan := testlan.Bridged(r, 2, testlan.Wire())
	at := placement{client: inside(lan.Hosts[0]), server: inside(lan.Hosts[1]), serverCore: 1}
	ours := []string{"srcp auto", "srcp xdp", "srcp udp"}
	for range r.repeats {
		// The same rule, which then costs the same, but drops nothing.
		lan.Lose(0)
		r.measure(cleanBulk, bulk, at, append(ours, "tcp")...)
		lan.Heal()
		lan.Lose(10)
		r.measure(lossyBulk, bulk, at, append(ours, "tcp", "tcp cubic", "quic-go")...)
		r.measure(lossyTrips, roundTrips, at, append(ours, "tcp", "quic-go")...)
		lan.Heal()
	}
	var targets []target
	for _, c := range ours {
		targets = append(targets,
			versus(lossyTrips, tailFigure, c, "quic-go").max(1.0/30),
			versus(lossyBulk, bandwidthFigure, c, "tcp").min(3), versus(lossyBulk, bandwidthFigure, c, "tcp cubic").min(3),
			target{of: cell{lossyBulk, c, bandwidthFigure}, over: cell{cleanBulk, c, bandwidthFigure}}.min(0.7))
	}
	r.report(targets...)
}

// crowdedSuite is round trips when the two ends do not have a core each.
func crowdedSuite(r *run) {
	a, b := testlan.Pair(r)
	cases := []struct {
		name                         string
		clientCore, serverCore, hogs int
	}{
		{"GOMAXPROCS=1, unpinned", anyCore, anyCore, anyCore},
		{"both on one core", 0, 0, anyCore},
		{"hog on the client's core", 0, 1, 0},
		{"hog on the server's core", 0, 1, 1},
		{"both on one core with a hog", 0, 0, 0},
	}
	for range r.repeats {
		for _, c := range cases {
			var hog *process
			if c.hogs != anyCore {
				hog = r.start(inside(a), job{Role: "hog", Core: c.hogs})
			}
			r.measure(c.name, roundTrips, placement{client: inside(a), server: inside(b), clientCore: c.clientCore, serverCore: c.serverCore}, "srcp xdp", "srcp auto", "tcp", "srcp udp")
			if hog != nil {
				hog.kill()
			}
		}
	}
	var targets []target
	for _, c := range cases {
		for _, ours := range []string{"srcp xdp", "srcp auto", "srcp udp"} {
			targets = append(targets, versus(c.name, tripsFigure, ours, "tcp").min(0.5))
		}
	}
	r.report(targets...)
}

// hog keeps a core busy until it is killed.
func hog(*job) error {
	for n := 0; ; n++ {
		if n < 0 {
			return nil
		}
	}
}
