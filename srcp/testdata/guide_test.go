// Package guide is completed by the examples in README.md and docs/.
package guide

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/rpc"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listenAt(t *testing.T, address string, config srcp.Config) *srcp.Endpoint {
	t.Helper()
	ep, err := srcp.Listen(address, config)
	must(t, err)
	must(t, ep.SetDeadline(time.Now().Add(30*time.Second)))
	t.Cleanup(func() { _ = ep.Shutdown(t.Context()) })
	return ep
}

func vacant(t *testing.T) netip.AddrPort {
	ep := listenAt(t, "127.0.0.1:0", srcp.Config{})
	must(t, ep.Close())
	return ep.AddrPort()
}

func exchange(t *testing.T, client *srcp.Endpoint, server netip.AddrPort, size int) {
	t.Helper()
	must(t, client.SendTo(make([]byte, size), server))
	reply, err := client.Borrow(t.Context())
	must(t, err)
	reply.Release()
}

func TestNoClientStopsAServer(t *testing.T) {
	on := func(loop func(context.Context, *srcp.Endpoint) error) func(context.Context, string) error {
		return func(ctx context.Context, address string) error {
			return loop(ctx, listenAt(t, address, srcp.Config{Events: true}))
		}
	}
	for name, run := range map[string]func(context.Context, string) error{"serve": serve, "count": on(count), "echo": on(echo)} {
		t.Run(name, func(t *testing.T) {
			server, stopped := vacant(t), make(chan error, 1)
			ctx, stop := context.WithCancel(t.Context())
			go func() { stopped <- run(ctx, server.String()) }()
			for try := 0; ; try++ {
				if _, err := ask(server, nil, make([]byte, 10)); err == nil {
					break
				} else if try == 1000 {
					t.Fatal(err)
				}
				time.Sleep(10 * time.Millisecond)
			}
			good := listenAt(t, "127.0.0.1:0", srcp.Config{})
			for _, size := range []int{0, 64<<10 + 1, 20 << 20} {
				exchange(t, good, server, size)
			}

			deaf, request := listenAt(t, "127.0.0.1:0", srcp.Config{}), make([]byte, 60_000)
			for range 1000 {
				_ = deaf.TrySendTo(request, server) // It may be held back, or aborted.
				exchange(t, good, server, 10)
			}

			// Each life's goodbye is lost with the relay's silence, as in a crash.
			var current atomic.Pointer[netip.AddrPort]
			front := relay(t, server, &current)
			for range 4 {
				life := listenAt(t, "127.0.0.1:0", srcp.Config{})
				current.Store(new(life.AddrPort()))
				exchange(t, life, front, 10)
			}

			stop()
			if err := <-stopped; !errors.Is(err, context.Canceled) {
				t.Fatal(err)
			}
		})
	}
}

// relay shows the server one address, behind which only the current client is heard.
func relay(t *testing.T, server netip.AddrPort, current *atomic.Pointer[netip.AddrPort]) netip.AddrPort {
	conn := socket(t)
	go func() {
		for buf := make([]byte, 1<<16); ; {
			switch n, from, err := conn.ReadFromUDPAddrPort(buf); {
			case err != nil:
				return
			case from == server:
				_, _ = conn.WriteToUDPAddrPort(buf[:n], *current.Load())
			case from == *current.Load():
				_, _ = conn.WriteToUDPAddrPort(buf[:n], server)
			}
		}
	}()
	return netip.MustParseAddrPort(conn.LocalAddr().String())
}

func socket(t *testing.T) *net.UDPConn {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestAskSaysWhyInTime(t *testing.T) {
	wordy := listenAt(t, "127.0.0.1:0", srcp.Config{})
	go wordy.Serve(t.Context(), func(srcp.Message) []byte { return make([]byte, 11) })
	for name, c := range map[string]struct {
		server netip.AddrPort
		want   error
	}{
		"absent":      {vacant(t), srcp.ErrRefused},
		"silent":      {netip.MustParseAddrPort(socket(t).LocalAddr().String()), context.DeadlineExceeded},
		"not reading": {listenAt(t, "127.0.0.1:0", srcp.Config{}).AddrPort(), context.DeadlineExceeded},
		"oversized":   {wordy.AddrPort(), io.ErrShortBuffer},
	} {
		start := time.Now()
		// The bound only tells the deadline from PeerTimeout.
		if _, err := ask(c.server, nil, make([]byte, 10)); !errors.Is(err, c.want) || time.Since(start) > srcp.DefaultPeerTimeout/3 {
			t.Errorf("%s: got %v after %v, want %v", name, err, time.Since(start), c.want)
		}
	}
}

func TestTheShopSellsTea(t *testing.T) {
	s := shop()
	address, err := s.Listen("127.0.0.1:0")
	must(t, err)
	defer s.Close()
	go s.Serve()
	if total, err := buy(t.Context(), address.String(), order{"tea", 2}); total != 6 || err != nil {
		t.Errorf("tea: %d, %v", total, err)
	}
	if _, err := buy(t.Context(), address.String(), order{"coffee", 2}); !errors.Is(err, rpc.ErrHandler) {
		t.Errorf("coffee: %v", err)
	}
}
