//go:build linux

package main

import (
	"strconv"
	"strings"
	"time"
)

// libfabric is its reliable datagrams over UDP. Both ends spin, and check the data.
var libfabric = tool{program{"fi_pingpong", "libfabric-bin"}, []string{"echo", "ping"}, callLibfabric, parseLibfabric}

// libfabricTrip is roughly a round trip over veth. It only sets the length of a run.
const libfabricTrip = 20 * time.Microsecond

func callLibfabric(j *job, device string) (arguments, environment []string) {
	arguments = []string{
		"-p", "udp;ofi_rxd", "-e", "rdm", "-d", device, "-c",
		"-S", strconv.Itoa(j.Size), "-I", strconv.Itoa(j.iterations(libfabricTrip)),
	}
	port := strconv.Itoa(int(j.Server.Port()))
	if j.isServer() {
		return append(arguments, "-B", port), nil
	}
	return append(arguments, "-P", port, j.Server.Addr().String()), nil
}

func parseLibfabric(_ *job, output string) (figures, error) {
	oneWay, err := column(output, strings.Fields, "usec/xfer")
	if err != nil {
		return nil, err
	}
	// This is a mean, with no warm-up: fi_pingpong gives nothing else. It is filed
	// as the median so that it stands beside the others.
	trip := 2 * oneWay
	return figures{medianFigure: trip, tripsFigure: 1e6 / trip}, nil
}
