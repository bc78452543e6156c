package rpc_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/rpc"
)

var sizes = []int{0, 1, 1000, 16 << 10, 60 << 10, 60<<10 + 1, 128 << 10, 700_000, rpc.DefaultMaxMessage}

func TestEverySizeComesBack(t *testing.T) {
	c := serve(t, rpc.ServerConfig{}).client(t)
	var callers sync.WaitGroup
	for _, method := range []string{"echo", "inline"} {
		for _, size := range sizes {
			callers.Go(func() {
				request := noise(size)
				for range 3 {
					if reply, err := c.Call(patient(t), method, request, make([]byte, 2000)); err != nil || !bytes.Equal(reply, request) {
						t.Errorf("%s of %d bytes gave %d, and %v", method, size, len(reply), err)
					}
				}
			})
		}
	}
	callers.Wait()
}

func TestAnInlineHandlerMayGiveALargeReply(t *testing.T) {
	s, large := serve(t, rpc.ServerConfig{}), noise(3<<20)
	s.HandleInline("large", func(context.Context, []byte) ([]byte, error) { return large, nil })
	if reply, err := s.client(t).Call(patient(t), "large", nil, nil); err != nil || !bytes.Equal(reply, large) {
		t.Errorf("got %d bytes, and %v", len(reply), err)
	}
}

func TestManyCallersGetTheirOwnReplies(t *testing.T) {
	c := serve(t, rpc.ServerConfig{}).client(t)
	var callers sync.WaitGroup
	for i := range 200 {
		callers.Go(func() {
			for n := range 100 {
				request := fmt.Append(nil, i, n)
				if reply, err := c.Call(patient(t), []string{"echo", "inline"}[n%2], request, nil); err != nil || !bytes.Equal(reply, request) {
					t.Errorf("%q gave %q, and %v", request, reply, err)
					return
				}
			}
		})
	}
	callers.Wait()
}

func TestAWarmCallAllocatesNothing(t *testing.T) {
	c, request, buf := serve(t, rpc.ServerConfig{}).client(t), noise(64), make([]byte, 64)
	exchange := func() {
		_, err := c.Call(context.Background(), "inline", request, buf)
		must(t, err)
	}
	for range 2000 {
		exchange()
	}
	if allocations := testing.AllocsPerRun(2000, exchange); allocations > 0 {
		t.Errorf("a call makes %v allocations", allocations)
	}
}

func TestAHandlersFailureIsOnlyItsCalls(t *testing.T) {
	s := serve(t, rpc.ServerConfig{})
	handlers := map[string]rpc.Handler{
		"no stock": func(context.Context, []byte) ([]byte, error) { return nil, errors.New("no stock\x1b[2J") },
		"panic: 7": func(context.Context, []byte) ([]byte, error) { panic(7) },
	}
	c := s.client(t)
	for text, handler := range handlers {
		for _, handle := range []func(string, rpc.Handler){s.Handle, s.HandleInline} {
			handle("fail", handler)
			err := call(patient(t), c, "fail")
			if wantError(t, err, rpc.ErrHandler); !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "\x1b") {
				t.Errorf("got %q, want %q", err, text)
			}
			must(t, call(patient(t), c, "echo"))
		}
	}
	s.Handle("exit", func(context.Context, []byte) ([]byte, error) {
		runtime.Goexit()
		return nil, nil
	})
	wantError(t, call(patient(t), c, "exit"), rpc.ErrHandler)
	must(t, call(patient(t), c, "echo"))
}

func TestRefusals(t *testing.T) {
	s := serve(t, rpc.ServerConfig{MaxMessage: 1000, MaxCalls: 2})
	c := s.client(t)
	wantError(t, call(patient(t), c, "absent"), rpc.ErrNotRun, rpc.ErrUnknownMethod)
	wantError(t, call(patient(t), c, strings.Repeat("x", 256)), rpc.ErrNotRun)
	for _, size := range []int{1001, 50 << 20} {
		_, err := c.Call(patient(t), "echo", make([]byte, size), nil)
		wantError(t, err, rpc.ErrNotRun, rpc.ErrTooLarge)
	}
	_, err := c.Limit(999).Call(patient(t), "inline", make([]byte, 1000), nil)
	wantError(t, err, rpc.ErrPerhapsRun, rpc.ErrTooLarge)

	first, second := beginCall(patient(t), c, "hang"), beginCall(patient(t), c, "hang")
	await(t, s.hanging)
	await(t, s.hanging)
	wantError(t, call(patient(t), c, "echo"), rpc.ErrNotRun, rpc.ErrBusy)
	must(t, call(patient(t), s.client(t), "echo"))
	close(s.release)
	must(t, errors.Join(await(t, first), await(t, second)))
}

func TestTheContextReachesTheHandler(t *testing.T) {
	s := serve(t, rpc.ServerConfig{})
	c := s.client(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	result := beginCall(ctx, c, "hang")
	theirs := await(t, s.hanging)
	if deadline, _ := theirs.Deadline(); (time.Until(deadline)-time.Hour).Abs() > time.Minute || !rpc.Peer(theirs).IsValid() {
		t.Errorf("the handler's deadline is %v, and its peer %v", deadline, rpc.Peer(theirs))
	}
	cancel()
	wantError(t, await(t, result), rpc.ErrPerhapsRun, context.Canceled)
	await(t, theirs.Done())
	wantError(t, call(ctx, c, "echo"), rpc.ErrNotRun, context.Canceled)
	if err := call(within(t, moment), c, "hang"); !errors.Is(err, context.DeadlineExceeded) {
		t.Error(err)
	}
}

func TestClosingAClientEndsItsCallsAtBothEnds(t *testing.T) {
	s := serve(t, rpc.ServerConfig{})
	c := s.client(t)
	result := beginCall(context.Background(), c, "hang")
	theirs := await(t, s.hanging)
	must(t, c.Close())
	wantError(t, await(t, result), rpc.ErrPerhapsRun, rpc.ErrClosed)
	await(t, theirs.Done())
	wantError(t, call(patient(t), c, "echo"), rpc.ErrNotRun, rpc.ErrClosed)
}

func TestStreams(t *testing.T) {
	s := serve(t, rpc.ServerConfig{})
	s.HandleStream("mirror", func(s *rpc.Stream) error {
		for {
			msg, err := s.Recv()
			if errors.Is(err, io.EOF) {
				return errors.New("that was all")
			} else if err == nil {
				err = s.Send(msg)
			}
			if err != nil {
				return err
			}
		}
	})
	all := slices.Concat(sizes, make([]int, 20_000), sizes)
	stream := open(t, s.client(t), "mirror")
	sending := begin(func() (err error) {
		for _, size := range all {
			err = errors.Join(err, stream.Send(noise(size)))
		}
		return errors.Join(err, stream.CloseSend())
	})
	for _, size := range all {
		if msg, err := stream.Recv(); err != nil || !bytes.Equal(msg, noise(size)) {
			t.Fatalf("%d bytes came back as %d, and %v", size, len(msg), err)
		}
	}
	_, err := stream.Recv()
	wantError(t, err, rpc.ErrHandler)
	must(t, await(t, sending))
}

func TestTheWrongKindOfCallIsNamed(t *testing.T) {
	s := serve(t, rpc.ServerConfig{})
	s.HandleStream("two", func(s *rpc.Stream) error { return errors.Join(s.Send(nil), s.Send(nil)) })
	c := s.client(t)
	wantError(t, call(patient(t), c, "two"), rpc.ErrPerhapsRun, rpc.ErrProtocol)
	stream := open(t, c, "echo")
	must(t, stream.CloseSend())
	_, err := stream.Recv()
	wantError(t, err, rpc.ErrPerhapsRun, rpc.ErrProtocol)
}

func TestTypedMethods(t *testing.T) {
	type pair struct{ A, B int }
	add, count := rpc.Method[pair, int]{Name: "add"}, rpc.StreamMethod[int, string]{Name: "count"}
	s := serve(t, rpc.ServerConfig{})
	add.Handle(s.Server, func(_ context.Context, p pair) (int, error) { return p.A + p.B, nil })
	count.Handle(s.Server, func(s rpc.TypedStream[string, int]) error {
		n, err := s.Recv()
		for i := 0; i < n && err == nil; i++ {
			err = s.Send(fmt.Sprint(i))
		}
		return err
	})
	c := s.client(t)
	if sum, err := add.Call(patient(t), c, pair{2, 3}); sum != 5 || err != nil {
		t.Errorf("got %d and %v", sum, err)
	}
	wantError(t, call(patient(t), c, "add"), rpc.ErrHandler)
	stream, err := count.Open(patient(t), c)
	must(t, errors.Join(err, stream.SendAndClose(3)))
	var got string
	for text := ""; err == nil; text, err = stream.Recv() {
		got += text
	}
	if got != "012" || !errors.Is(err, io.EOF) {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestAClientFindsItsServerAgain(t *testing.T) {
	old := serve(t, rpc.ServerConfig{})
	c := dial(t, strings.Replace(old.address, "127.0.0.1", "localhost", 1), rpc.ClientConfig{RetryFor: patience})
	must(t, call(patient(t), c, "echo"))
	must(t, old.Shutdown(patient(t)))
	result := beginCall(patient(t), c, "echo")
	time.Sleep(moment)
	serveAt(t, old.address, rpc.ServerConfig{})
	must(t, await(t, result))
}

func TestNoServer(t *testing.T) {
	s := serve(t, rpc.ServerConfig{Network: srcp.Config{Key: srcp.NewKey()}})
	wantError(t, call(patient(t), s.client(t), "echo"), rpc.ErrNotRun, srcp.ErrKey)
	must(t, s.Close())
	wantError(t, call(patient(t), dial(t, s.address, rpc.ClientConfig{RetryFor: moment}), "echo"), rpc.ErrNotRun, syscall.ECONNREFUSED)
	wantError(t, call(within(t, moment), dial(t, s.address, rpc.ClientConfig{RetryFor: time.Hour}), "echo"), rpc.ErrNotRun, context.DeadlineExceeded)
}

func TestShutdownFinishesWhatHasBegun(t *testing.T) {
	s := serve(t, rpc.ServerConfig{})
	c := dial(t, s.address, rpc.ClientConfig{RetryFor: -1})
	request := noise(2 << 20)
	result := begin(func() error {
		reply, err := c.Call(patient(t), "hang", request, nil)
		if err == nil && !bytes.Equal(reply, request) {
			err = errors.New("the reply is damaged")
		}
		return err
	})
	await(t, s.hanging)
	stopping := begin(func() error { return s.Shutdown(patient(t)) })
	var err error
	for err == nil {
		err = call(patient(t), c, "echo")
	}
	wantError(t, err, rpc.ErrNotRun, rpc.ErrShuttingDown)
	close(s.release)
	must(t, errors.Join(await(t, result), await(t, stopping)))
}

func TestAShutdownThatRunsOutOfTimeNeverSaysNotRun(t *testing.T) {
	s := serve(t, rpc.ServerConfig{})
	s.Handle("deaf", func(ctx context.Context, _ []byte) ([]byte, error) {
		s.hanging <- ctx
		<-s.release
		return nil, nil
	})
	defer close(s.release)
	result := beginCall(patient(t), s.client(t), "deaf")
	theirs := await(t, s.hanging)
	if err := s.Shutdown(within(t, moment)); !errors.Is(err, context.DeadlineExceeded) {
		t.Error(err)
	}
	wantError(t, await(t, result), rpc.ErrPerhapsRun, srcp.ErrAborted)
	await(t, theirs.Done())
}

// An errgroup cancels its calls with the error of the first that fails.
func TestAnotherCallsErrorIsNotThisOnes(t *testing.T) {
	s := serve(t, rpc.ServerConfig{})
	ctx, cancel := context.WithCancelCause(t.Context())
	result := beginCall(ctx, s.client(t), "hang")
	await(t, s.hanging)
	cancel(&rpc.Error{Method: "other", Outcome: rpc.ErrNotRun, Cause: rpc.ErrShuttingDown})
	wantError(t, await(t, result), rpc.ErrPerhapsRun, context.Canceled)
}

func TestANilPointerAsErrorFailsOnlyItsCall(t *testing.T) {
	s := serve(t, rpc.ServerConfig{})
	for _, handle := range []func(string, rpc.Handler){s.Handle, s.HandleInline} {
		handle("nil", func(context.Context, []byte) ([]byte, error) { return nil, (*rpc.Error)(nil) })
		wantError(t, call(patient(t), s.client(t), "nil"), rpc.ErrHandler)
	}
}

func TestAStreamThatNobodyReadsLearnsOfItsEnd(t *testing.T) {
	stream, err := serve(t, rpc.ServerConfig{}).client(t).Open(t.Context(), "absent")
	must(t, err)
	await(t, stream.Context().Done())
	wantError(t, stream.Err(), rpc.ErrNotRun, rpc.ErrUnknownMethod)
}

func TestAServerWithTLSNeedsACertificate(t *testing.T) {
	_, err := rpc.NewServer(rpc.ServerConfig{Network: srcp.Config{TLS: new(tls.Config)}}).Listen(loopback)
	if err == nil || !strings.Contains(err.Error(), "needs a certificate") {
		t.Errorf("got %v", err)
	}
}
