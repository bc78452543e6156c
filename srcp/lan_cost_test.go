//go:build linux && !srcp_portable && !race

package srcp_test

import (
	"io"
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// wantMedianBelow allows for a few samples that a busy machine spoils. The engine's tests
// count acknowledgements and allocations exactly, in virtual time.
func wantMedianBelow(t *testing.T, what string, samples int, limit float64, measure func() float64) {
	t.Helper()
	if got := median(samples, measure); got >= limit {
		t.Fatalf("%s: the median is %.3g, want under %v", what, got, limit)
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

func TestAcksRideOnRequestsAndReplies(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b *testlan.Host, config srcp.Config) {
		server, client := echoOn(t, b, config), listenOn(t, a, ":0", config)
		exchange := exchanger(t, client, b, config, 64)
		acks := func() uint64 { return client.Stats().StandaloneAcks + server.Stats().StandaloneAcks }
		wantMedianBelow(t, "standalone ACKs per 100 messages", 15, 1, func() float64 {
			const trips = 2000
			before := acks()
			for range trips {
				exchange()
			}
			return float64(acks()-before) * 100 / (2 * trips)
		})
	})
}

func TestAcksCoverGroupsInBulk(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b *testlan.Host, config srcp.Config) {
		l := listenStreamOn(t, b, config)
		client := dialFrom(t, a, at(b.IP4), config)
		server, data := accept(t, l), make([]byte, 16<<20)
		go func() { _, _ = io.Copy(io.Discard, server) }()
		wantMedianBelow(t, "packets back per 8 data packets", 7, 1, func() float64 {
			// Everything that the receiver sends counts, whatever it is called.
			back := func() uint64 { s := server.Stats(); return s.UDP.PacketsSent + s.XDP.PacketsSent }
			acks, packets := back(), client.Stats().DataPackets
			_, err := client.Write(data)
			must(t, err)
			must(t, client.Flush(patient(t)))
			return float64(back()-acks) * 8 / float64(client.Stats().DataPackets-packets)
		})
	})
}

// warmUpRuntime fills Go's caches of what a blocked goroutine needs. Until they are full, it
// allocates whenever goroutines block on one processor and wake on another.
func warmUpRuntime() {
	runtime.GC()
	release := make(chan struct{})
	var started, ended sync.WaitGroup
	for range 512 * runtime.GOMAXPROCS(0) {
		started.Add(1)
		ended.Go(func() {
			started.Done()
			<-release
		})
	}
	started.Wait()
	close(release)
	ended.Wait()
}

// wantNoAllocs counts the whole process's allocations during runs of exchanges.
func wantNoAllocs(t *testing.T, exchange func()) {
	t.Helper()
	warmUpRuntime()
	// The pause outlasts the echo's spin.
	for name, pause := range map[string]time.Duration{"spinning": 0, "sleeping": 2 * time.Millisecond} {
		wantMedianBelow(t, "allocations in 50 round trips, "+name, 9, 1, func() float64 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for range 50 {
				exchange()
				time.Sleep(pause)
			}
			runtime.ReadMemStats(&after)
			return float64(after.Mallocs - before.Mallocs)
		})
	}
}

// settledClient returns a client of an echo on b, once both have set their paths up, which allocates.
func settledClient(t *testing.T, a, b *testlan.Host, config srcp.Config) *srcp.Endpoint {
	server, client := echoOn(t, b, config), listenOn(t, a, ":0", config)
	exchanger(t, client, b, config, 64)()
	eventually(t, "both routes are settled", func() bool { return settled(client.Stats()) && settled(server.Stats()) })
	return client
}

func TestMessagesAllocateNothing(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b *testlan.Host, config srcp.Config) {
		client := settledClient(t, a, b, config)
		wantNoAllocs(t, exchanger(t, client, b, config, 64))
		wantNoAllocs(t, exchanger(t, client, b, config, 200<<10))
	})
}

func TestKeyedLoansAllocateNothing(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b *testlan.Host, config srcp.Config) {
		config.Key = srcp.NewKey()
		client, ctx, msg := settledClient(t, a, b, config), within(t, 3*patience), make([]byte, 3000)
		wantNoAllocs(t, func() {
			must(t, client.Send(ctx, msg, at(b.IP4)))
			must(t, client.Flush(ctx))
			loan, err := client.Borrow(ctx)
			must(t, err)
			loan.Release()
		})
	})
}

func TestStreamsAllocateNothing(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b *testlan.Host, config srcp.Config) {
		l := listenStreamOn(t, b, config)
		client := dialFrom(t, a, at(b.IP4), config)
		server := accept(t, l)
		go func() { _, _ = io.Copy(server, server) }()
		eventually(t, "both routes are settled", func() bool { return settled(client.Stats()) && settled(server.Stats()) })
		for _, size := range []int{64, 200 << 10} {
			buf := make([]byte, size)
			wantNoAllocs(t, func() {
				_, err := client.Write(buf)
				must(t, err)
				_, err = io.ReadFull(client, buf)
				must(t, err)
			})
		}
	})
}

func cpuTime(t *testing.T, pid int) time.Duration {
	t.Helper()
	// This is the clock that clock_getcpuclockid(3) names.
	const scheduledTime = 2
	var now unix.Timespec
	must(t, unix.ClockGettime(int32(^pid<<3|scheduledTime), &now))
	return time.Duration(now.Nano())
}

func TestAnIdleEndpointSleeps(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b *testlan.Host, config srcp.Config) {
		t.Parallel()
		server := newChild("echo", lanWildcard, "SRCP_PATH="+string(config.Path)).startWith(t, b.Start)
		config.KeepAlive = time.Second
		client := listenOn(t, a, ":0", config)
		exchanger(t, client, b, config, 64)()
		wantMedianBelow(t, "per cent of a core", 3, 0.5, func() float64 {
			start, before := time.Now(), cpuTime(t, server.Process.Pid)
			time.Sleep(3 * time.Second)
			return 100 * float64(cpuTime(t, server.Process.Pid)-before) / float64(time.Since(start))
		})
		wantEqual(t, "the live peers", len(client.Stats().Peers), 1)
	})
}
