//go:build linux

package main

import (
	"crypto/tls"
	"sync"

	"github.com/srcp/srcp/internal/test/testpki"
)

const withKey, withTLS, overTLS = "srcp auto key", "srcp auto tls", "tls"

// mutualTLS has each side verify the other's certificate. Over TCP it sends no session tickets, as SRCP sends none.
var mutualTLS = sync.OnceValue(func() *tls.Config {
	config := testpki.NewAuthority(protocolName).Member(protocolName)
	config.ServerName, config.SessionTicketsDisabled = protocolName, true
	return config
})

// secureSuite is what certificates cost: beside a key once a session is open, and beside TLS over TCP to open one.
func secureSuite(r *run) {
	at, layouts := r.onePair(), r.pairLayouts()
	targets := []target{
		versus(roundTrips.name, medianFigure, withTLS, withKey).max(1.05), versus(bulk.name, bandwidthFigure, withTLS, withKey).min(0.95),
	}
	for repeat := range r.repeats {
		r.measure(roundTrips.name, roundTrips, at, withKey, withTLS)
		r.measure(bulk.name, bulk, at, withKey, withTLS)
		for _, row := range []programRow{{name: "handshake", program: "dial", callers: 1}, {name: "handshake x16", program: "dial", callers: 16}} {
			for _, layout := range layouts {
				name := row.name + ", " + layout.name
				for _, contender := range []string{withTLS, overTLS} {
					if r.wanted(name, contender) {
						r.table.add(name, contender, r.runProgram(name, contender, row, layout))
					}
				}
				if repeat == 0 {
					targets = append(targets, versus(name, medianFigure, withTLS, overTLS).max(1.5), versus(name, cpuFigure, withTLS, overTLS).max(1.5))
				}
			}
		}
	}
	r.report(targets...)
}
