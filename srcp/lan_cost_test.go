//go:build linux && !srcp_portable && !race

package srcp_test

import (
	"io"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

func TestAcksRideOnRequestsAndReplies(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b *testlan.Host, config srcp.Config) {
		server, client := echoOn(t, b, config), listenOn(t, a, ":0", config)
		exchange := exchanger(t, client, b, config, 64)
		acks := func() uint64 { return client.Stats().StandaloneAcks + server.Stats().StandaloneAcks }
		wantMedianBelowOne(t, "standalone ACKs per 100 messages", 15, func() float64 {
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
		wantMedianBelowOne(t, "packets back per 8 data packets", 7, func() float64 {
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
		wantMedianBelowOne(t, "allocations in 50 round trips, "+name, 9, func() float64 {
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
