//go:build linux && !srcp_portable

package srcp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

func TestConnOverXDP(t *testing.T) {
	a, b := testlan.Pair(t)
	l := listenStreamOn(t, b, overXDP)
	testConn(t, l, func() (c *srcp.Conn, err error) {
		a.Do(func() { c, err = srcp.Dial(patient(t), at(b.IP4).String(), overXDP) })
		return c, err
	})
	if stats := l.Stats(); stats.XDP.BytesReceived < stats.UDP.BytesReceived {
		t.Errorf("AF_XDP received %+v, and the socket %+v", stats.XDP, stats.UDP)
	}
	must(t, l.Close())
	eventually(t, "nothing is attached", func() bool { return !a.XDPAttached() && !b.XDPAttached() })
}

func TestHTTPServesManyStreamsOverXDP(t *testing.T) {
	const streams = 500
	a, b := testlan.Pair(t)
	l := listenStreamOn(t, b, overXDP)
	// No first request is answered until all have arrived, and been counted. Later, on a busy
	// machine, net/http closes any connection whose writing goroutine runs 50 ms late.
	var arrived sync.WaitGroup
	arrived.Add(streams)
	openAtOnce := sync.OnceValue(func() int {
		arrived.Wait()
		return len(l.Stats().Peers)
	})
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/0") {
			arrived.Done()
			openAtOnce()
		}
		_, _ = io.WriteString(w, strings.Repeat(r.URL.Path, 500))
	})}
	serving := begin(func() error { return server.Serve(l) })
	defer server.Close()

	conns, calls := make([]*srcp.Conn, streams), make([]call, streams)
	ctx := within(t, 3*patience)
	for i := range streams {
		transport := &http.Transport{DialContext: func(ctx context.Context, _, address string) (_ net.Conn, err error) {
			a.Do(func() { conns[i], err = srcp.Dial(ctx, address, overXDP) })
			return conns[i], err
		}}
		defer transport.CloseIdleConnections()
		calls[i] = begin(func() (err error) {
			for n := 0; err == nil && (n < 3 || !carriedByXDP(conns[i])); n++ {
				err = get(ctx, transport, at(b.IP4).String(), fmt.Sprintf("/%d/%d", i, n))
			}
			return err
		})
	}
	for _, c := range calls {
		must(t, <-c)
	}
	wantEqual(t, "the streams open", openAtOnce(), streams)
	eventually(t, "each host has one AF_XDP socket", func() bool { return xdpSockets(t) == 2 })
	must(t, server.Close())
	wantError(t, serving.result(t), http.ErrServerClosed)
}

// xdpSockets counts the process's.
func xdpSockets(t *testing.T) (count int) {
	entries, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		must(t, err)
		if domain, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN); err == nil && domain == unix.AF_XDP {
			count++
		}
	}
	return count
}

// carriedByXDP reports whether most of a stream's bytes, each way, went by AF_XDP.
func carriedByXDP(c *srcp.Conn) bool {
	stats := c.Stats()
	return stats.XDP.BytesSent > stats.UDP.BytesSent && stats.XDP.BytesReceived > stats.UDP.BytesReceived
}

func get(ctx context.Context, transport *http.Transport, host, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+host+path, nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && string(body) != strings.Repeat(path, 500) {
		return errors.New("the wrong body for " + path)
	}
	return err
}
