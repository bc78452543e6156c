//go:build linux

package main

import (
	"io"
	"math"
	"regexp"
	"testing"
)

func TestPacketsPerMessage(t *testing.T) {
	r := &run{options: options{only: regexp.MustCompile("")}, TB: t, out: io.Discard}
	acksSuite(r)
	// 64 KiB takes 46 packets, and a group is 32 of them.
	for i, want := range []struct{ perPacket, group float64 }{
		{2, 1}, {2.04, 2.04}, {2, 1 + 1.0/32}, {0.181, 0.101}, {92, 46 + 46.0/32}, {92, 47.1},
	} {
		for scheme, want := range map[string]float64{perPacketAcks: want.perPacket, groupAcks: want.group} {
			if got := r.table.median(cell{ackLoads[i].name, scheme, packetsFigure}); !(math.Abs(got/want-1) <= 0.025) {
				t.Errorf("%s, %s: %v packets per message, want %v", ackLoads[i].name, scheme, got, want)
			}
		}
	}
}
