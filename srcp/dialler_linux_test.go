//go:build !srcp_portable

package srcp_test

import (
	"io"
	"log/slog"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/xsk"
)

var liveHeap = testkit.LiveHeap

func openDescriptors(t *testing.T) int { return testkit.CountDescriptors(t, "") }

// It counts for the whole process, and so is not parallel.
func TestAnIdleStreamIsCheap(t *testing.T) {
	const streams = 500
	l := listenStreamAt(t, loopback, srcp.Config{})
	var open []net.Conn
	defer func() {
		for _, c := range open {
			_ = c.Close()
		}
	}()
	add := func() {
		client, err := srcp.Dial(t.Context(), l.Addr().String(), srcp.Config{})
		must(t, err)
		write(t, client, "ping")
		server, err := l.AcceptConn(t.Context())
		must(t, err)
		write(t, server, "pong")
		open = append(open, client, server)
		for _, c := range []net.Conn{client, server} {
			_, err := io.ReadFull(c, make([]byte, 4))
			must(t, err)
		}
	}
	add()
	heap, fds, goroutines := liveHeap(), openDescriptors(t), runtime.NumGoroutine()
	for range streams {
		add()
	}
	if each := (liveHeap() - heap) / streams; each > 8<<10 {
		t.Errorf("a stream's two ends take %d bytes", each)
	}
	if more := openDescriptors(t) - fds; more > streams {
		t.Errorf("%d streams take %d descriptors", streams, more)
	}
	if more := runtime.NumGoroutine() - goroutines; more > streams/100 {
		t.Errorf("%d streams take %d goroutines", streams, more)
	}
	addresses := map[string]bool{}
	for i := 1; i < len(open); i += 2 {
		addresses[open[i].RemoteAddr().String()] = true
	}
	wantEqual(t, "addresses that the server sees", len(addresses), streams+1)
}

func TestConcurrentDialsTakeFewThreads(t *testing.T) {
	const dials = 500
	l := listenStreamAt(t, loopback, srcp.Config{})
	before, _ := runtime.ThreadCreateProfile(nil)
	var diallers sync.WaitGroup
	for range dials {
		diallers.Go(func() {
			c, err := srcp.Dial(t.Context(), l.Addr().String(), srcp.Config{})
			if err != nil {
				t.Error(err)
				return
			}
			t.Cleanup(func() { _ = c.Abort("") })
		})
	}
	diallers.Wait()
	if after, _ := runtime.ThreadCreateProfile(nil); after-before > dials/10+runtime.GOMAXPROCS(0) {
		t.Errorf("%d Dials started %d threads", dials, after-before)
	}
}

// An attachment that finds its queue taken keeps trying for two seconds. Nothing waits for that.
func TestCallsGoOnWhileAttaching(t *testing.T) {
	a, b := testlan.Pair(t)
	a.Do(func() {
		holder, err := xsk.Open(xsk.Config{Interface: a.Index})
		must(t, err)
		t.Cleanup(func() { _ = holder.Close() })
	})
	l := listenStreamOn(t, b, srcp.Config{Path: srcp.PathUDP})
	attaching := func(c *srcp.Conn) bool { return strings.Contains(c.Stats().Reason, "is being set up") }
	first := dialFrom(t, a, at(b.IP4), srcp.Config{})
	eventually(t, "the attachment begins", func() bool { return attaching(first) })

	second := dialFrom(t, a, at(b.IP4), srcp.Config{})
	write(t, first, "ping")
	must(t, first.Flush(patient(t)))
	accept(t, l)
	must(t, second.SetReadDeadline(time.Now().Add(time.Millisecond)))
	_, err := second.Read(make([]byte, 1))
	wantError(t, err, os.ErrDeadlineExceeded)
	if !attaching(first) {
		t.Errorf("the calls returned only once the attachment had ended: %s", first.Stats().Reason)
	}
}

func TestStreamsWithTheirOwnLoggersLeaveLittleBehind(t *testing.T) {
	l := listenStreamAt(t, loopback, srcp.Config{})
	before, most := openDescriptors(t), 0
	for range 200 {
		c, err := srcp.Dial(t.Context(), l.Addr().String(), srcp.Config{Logger: slog.New(slog.DiscardHandler)})
		must(t, err)
		must(t, c.Close())
		most = max(most, openDescriptors(t)-before)
	}
	if most > 200 {
		t.Errorf("with no stream open, %d descriptors were", most)
	}
}
