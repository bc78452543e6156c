//go:build linux && !srcp_portable

package srcp_test

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// wantMedianBelowOne allows for a few samples that a busy machine spoils. The engine's tests
// count acknowledgements and allocations exactly, in virtual time.
func wantMedianBelowOne(t *testing.T, what string, samples int, measure func() float64) {
	t.Helper()
	if got := median(samples, measure); got >= 1 {
		t.Fatalf("%s: the median is %.3g, want under 1", what, got)
	}
}

func onEveryPath(t *testing.T, test func(t *testing.T, a, b *testlan.Host, config srcp.Config)) {
	for _, path := range allPaths {
		t.Run(string(path), func(t *testing.T) {
			a, b := testlan.Pair(t)
			test(t, a, b, srcp.Config{Path: path})
		})
	}
}

// exchanger returns a function that makes one round trip to an echo on b.
func exchanger(t *testing.T, client *srcp.Endpoint, b *testlan.Host, config srcp.Config, size int) func() {
	if config.Path != srcp.PathUDP {
		awaitXDP(t, client, at(b.IP4))
	}
	buf := make([]byte, size)
	return func() {
		err := client.SendTo(buf, at(b.IP4))
		if err == nil {
			_, _, err = client.RecvFrom(buf)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func cpuTime(t *testing.T, pid int) time.Duration {
	t.Helper()
	// This is the clock that clock_getcpuclockid(3) names.
	const scheduledTime = 2
	var now unix.Timespec
	must(t, unix.ClockGettime(int32(^pid<<3|scheduledTime), &now))
	return time.Duration(now.Nano())
}

// The limit is far above what keepalives cost, even under the race detector, and far below what polling would.
func TestAnIdleEndpointSleeps(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b *testlan.Host, config srcp.Config) {
		t.Parallel()
		server := newChild("echo", lanWildcard, "SRCP_PATH="+string(config.Path)).startWith(t, b.Start)
		config.KeepAlive = time.Second
		client := listenOn(t, a, ":0", config)
		exchanger(t, client, b, config, 64)()
		wantMedianBelowOne(t, "per cent of a core", 3, func() float64 {
			start, before := time.Now(), cpuTime(t, server.Process.Pid)
			time.Sleep(config.KeepAlive)
			return 100 * float64(cpuTime(t, server.Process.Pid)-before) / float64(time.Since(start))
		})
		wantEqual(t, "the live peers", len(client.Stats().Peers), 1)
	})
}
