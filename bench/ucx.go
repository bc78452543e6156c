//go:build linux

package main

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// ucx is its tagged messages over TCP. Both ends spin, and neither checks the data.
var ucx = tool{program{"ucx_perftest", "ucx-utils"}, []string{"echo", "ping", "sink", "source"}, callUCX, parseUCX}

// These are roughly its costs over veth. They only set the length of a run.
const (
	ucxTrip    = 15 * time.Microsecond
	ucxMessage = 6 * time.Microsecond
	ucxKiB     = 500 * time.Nanosecond
)

func callUCX(j *job, device string) (arguments, environment []string) {
	environment = []string{"UCX_TLS=tcp", "UCX_NET_DEVICES=" + device}
	arguments = []string{"-p", strconv.Itoa(int(j.Server.Port()))}
	if j.isServer() {
		return arguments, environment // The client tells it the rest.
	}
	test, each := "tag_lat", ucxTrip
	if j.Role == "source" {
		test, each = "tag_bw", ucxMessage+time.Duration(j.Size>>10)*ucxKiB
	}
	return append(arguments, "-t", test, "-s", strconv.Itoa(j.Size), "-n", strconv.Itoa(j.iterations(each)),
		"-w", strconv.Itoa(int(j.warmUp()/each)), "-f", "-v", j.Server.Addr().String()), environment
}

func parseUCX(j *job, output string) (figures, error) {
	commas := func(line string) []string { return strings.Split(line, ",") }
	if j.Role == "source" {
		rate, err := column(output, commas, "overall_mr")
		return figures{rateFigure: rate / 1e6, bandwidthFigure: rate * float64(j.Size) * 8 / 1e9}, err
	}
	// Both are halves of a round trip.
	median, medianErr := column(output, commas, "50.0_percentile_lat")
	mean, meanErr := column(output, commas, "overall_lat")
	return figures{medianFigure: 2 * median, tripsFigure: 1e6 / (2 * mean)}, errors.Join(medianErr, meanErr)
}
