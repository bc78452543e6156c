package rpc_test

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/rpc"
)

func TestHandlersAreLimitedAndShared(t *testing.T) {
	const calls = 20
	s := serve(t, rpc.ServerConfig{MaxHandlers: 8})
	greedy := s.client(t)
	var results []<-chan error
	for range calls {
		results = append(results, beginCall(patient(t), greedy, "hang"))
	}
	for range 4 {
		await(t, s.hanging)
	}
	must(t, call(patient(t), s.client(t), "echo"))
	// One that gives up while it waits is never run.
	wantError(t, call(within(t, moment), greedy, "hang"), rpc.ErrPerhapsRun, context.DeadlineExceeded)
	must(t, call(patient(t), greedy, "inline"))
	if len(s.hanging) > 0 {
		t.Error("one client has over half of the handlers")
	}
	close(s.release)
	for _, result := range results {
		must(t, await(t, result))
	}
	if len(s.hanging) != calls-4 {
		t.Errorf("%d calls ran, want %d", 4+len(s.hanging), calls)
	}
}

func TestStalledStreamsHoldUpNoCall(t *testing.T) {
	s := serve(t, rpc.ServerConfig{})
	var sent atomic.Int64
	pour := func(s *rpc.Stream) (err error) {
		for msg := noise(100_000); err == nil; sent.Add(int64(len(msg))) {
			err = s.Send(msg)
		}
		return err
	}
	s.HandleStream("pour", pour)
	s.HandleStream("deaf", func(s *rpc.Stream) error {
		<-s.Context().Done()
		return nil
	})
	const streams = 50
	c := s.client(t)
	for range streams {
		open(t, c, "pour")
		upload := open(t, c, "deaf")
		go func() { _ = pour(upload) }()
	}
	for start := time.Now(); time.Since(start) < 4*moment; {
		must(t, call(patient(t), c, "echo"))
	}
	if each := sent.Load() / (2 * streams); each > 128<<10 {
		t.Errorf("a stream that nobody reads took %d bytes", each)
	}
}

// rawClient speaks the protocol by hand.
type rawClient struct {
	*srcp.Endpoint
	server netip.AddrPort
}

func (s *server) rawClient(t *testing.T) rawClient {
	ep, err := srcp.Listen(loopback, srcp.Config{Events: true})
	must(t, err)
	t.Cleanup(func() { _ = ep.Shutdown(within(t, moment)) })
	return rawClient{ep, netip.MustParseAddrPort(s.address)}
}

// callFrame is a whole call without a deadline, as docs/call-protocol.md has it.
func callFrame(version byte, id uint64, method string, request []byte) []byte {
	b := append(binary.BigEndian.AppendUint64([]byte{0x31}, id), version, 0, 0, 0, 0, 0, 0, 0, 0, byte(len(method)))
	return append(binary.BigEndian.AppendUint32(append(b, method...), uint32(len(request))), request...)
}

func (c rawClient) next(t *testing.T) srcp.Message {
	t.Helper()
	for {
		m, err := c.Recv(patient(t), make([]byte, 64<<10))
		if must(t, err); m.Event != srcp.EventOpened {
			return m
		}
	}
}

func TestTheProtocolIsAsWritten(t *testing.T) {
	c := serve(t, rpc.ServerConfig{}).rawClient(t)
	for request, want := range map[string]string{
		string(callFrame(1, 7, "echo", []byte("hi"))): "\x32\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x02hi",
		string(callFrame(1, 8, "absent", nil)):        "\x45\x00\x00\x00\x00\x00\x00\x00\x08\x01",
		string(callFrame(2, 9, "echo", nil)):          "\x45\x00\x00\x00\x00\x00\x00\x00\x09\x06the client has version 2, and the server 1",
	} {
		must(t, c.SendTo([]byte(request), c.server))
		if got := c.next(t).Data; string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	must(t, c.SendTo([]byte("GET / HTTP/1.1"), c.server))
	if err := c.next(t).Err; !errors.Is(err, srcp.ErrAborted) {
		t.Errorf("nonsense gave %v", err)
	}
}

var liveHeap = testkit.LiveHeap

func TestAClientThatReadsNothingExhaustsNothing(t *testing.T) {
	const maxMemory = 32 << 20
	for name, size := range map[string]int{"small": 10_000, "medium": 50_000, "large": 1 << 20} {
		for _, inline := range []bool{false, true} {
			s := serve(t, rpc.ServerConfig{MaxMemory: maxMemory})
			handle := map[bool]func(string, rpc.Handler){false: s.Handle, true: s.HandleInline}[inline]
			handle(name, func(context.Context, []byte) ([]byte, error) { return make([]byte, size), nil })
			rude, polite, before := s.rawClient(t), s.client(t), liveHeap()
			for id := range uint64(5000) {
				if err := rude.TrySendTo(callFrame(1, id, name, nil), rude.server); !errors.Is(err, srcp.ErrWouldBlock) {
					must(t, err)
				}
			}
			for start := time.Now(); time.Since(start) < 6*moment; {
				must(t, call(patient(t), polite, name))
			}
			// The two endpoints' own queues hold 8 MiB, and handlers that have yet to send may hold some more.
			for start := time.Now(); liveHeap()-before > 2*maxMemory; time.Sleep(moment) {
				if time.Since(start) > patience {
					t.Fatalf("%s replies, inline %v: the heap has grown by %d", name, inline, liveHeap()-before)
				}
			}
			must(t, s.Close())
		}
	}
}

func TestDamagedFramesHarmOnlyTheirSender(t *testing.T) {
	s, random := serve(t, rpc.ServerConfig{}), rand.New(rand.NewPCG(1, 2))
	rude, polite := s.rawClient(t), s.client(t)
	for range 200 {
		for range 1 + random.IntN(4) {
			f := callFrame(1, random.Uint64N(3), []string{"echo", "inline", "hang"}[random.IntN(3)], noise(random.IntN(40)))
			f[0] = byte(random.IntN(8)<<4 | random.IntN(7))
			f[random.IntN(len(f))] ^= byte(random.IntN(4))
			_ = rude.SendTo(f[:len(f)-random.IntN(2)*random.IntN(len(f))], rude.server) // The server aborts it again and again.
		}
		must(t, call(patient(t), polite, "echo"))
	}
}

func TestAnIdleClientsCancelledStreamsHoldUpNoShutdown(t *testing.T) {
	const streams = 200
	s, pouring := serve(t, rpc.ServerConfig{}), make(chan struct{}, streams)
	s.HandleStream("pour", func(s *rpc.Stream) (err error) {
		pouring <- struct{}{}
		for msg := noise(10_000); err == nil; {
			err = s.Send(msg)
		}
		return err
	})
	c := s.client(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for range streams {
		_, err := c.Open(ctx, "pour")
		must(t, err)
	}
	for range streams {
		await(t, pouring)
	}
	cancel()
	must(t, s.Shutdown(patient(t)))
}

func TestARequestCountsUntilItsHandlerReturns(t *testing.T) {
	s, running, release := serve(t, rpc.ServerConfig{MaxMemory: 7 << 20}), make(chan struct{}, 3), make(chan struct{})
	s.Handle("deaf", func(context.Context, []byte) ([]byte, error) {
		running <- struct{}{}
		<-release
		return nil, nil
	})
	c, request := s.client(t), noise(3<<20)
	ask := func(ctx context.Context) error {
		_, err := c.Call(ctx, "deaf", request, nil)
		return err
	}
	ctx, cancel := context.WithCancel(t.Context())
	first := begin(func() error { return ask(ctx) })
	await(t, running)
	cancel()
	wantError(t, await(t, first), rpc.ErrPerhapsRun, context.Canceled)
	if err := ask(patient(t)); !errors.Is(err, rpc.ErrBusy) {
		t.Errorf("a second request got %v", err)
	}
	close(release)
	for ctx := patient(t); ask(ctx) != nil; {
		must(t, ctx.Err())
	}
}
