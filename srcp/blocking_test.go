package srcp_test

import (
	"context"
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

// blockingCalls wait for ever on an endpoint that has filled a peer and has no mail.
var blockingCalls = map[string]struct {
	call        func(ctx context.Context, ep *srcp.Endpoint, peer srcp.Session) error
	setDeadline func(*srcp.Endpoint, time.Time) error
}{
	"Recv": {func(ctx context.Context, ep *srcp.Endpoint, _ srcp.Session) error {
		_, err := ep.Recv(ctx, nil)
		return err
	}, (*srcp.Endpoint).SetReadDeadline},
	"Borrow": {func(ctx context.Context, ep *srcp.Endpoint, _ srcp.Session) error {
		_, err := ep.Borrow(ctx)
		return err
	}, (*srcp.Endpoint).SetDeadline},
	"Send": {func(ctx context.Context, ep *srcp.Endpoint, peer srcp.Session) error {
		return overfill(ctx, ep, peer.Peer())
	}, (*srcp.Endpoint).SetWriteDeadline},
	"Session.Send": {func(ctx context.Context, _ *srcp.Endpoint, peer srcp.Session) (err error) {
		for err == nil {
			err = peer.Send(ctx, filler)
		}
		return err
	}, (*srcp.Endpoint).SetDeadline},
	"Flush": {call: func(ctx context.Context, ep *srcp.Endpoint, _ srcp.Session) error { return ep.Flush(ctx) }},
	"FlushPeer": {call: func(ctx context.Context, ep *srcp.Endpoint, peer srcp.Session) error {
		return ep.FlushPeer(ctx, peer.Peer())
	}},
	"Session.Flush": {call: func(ctx context.Context, _ *srcp.Endpoint, peer srcp.Session) error { return peer.Flush(ctx) }},
}

func wantTimeout(t *testing.T, err error) {
	t.Helper()
	wantError(t, err, os.ErrDeadlineExceeded)
	if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() {
		t.Fatalf("%v is not a net.Error that timed out", err)
	}
}

func TestWhatEndsABlockedCall(t *testing.T) {
	for name, c := range blockingCalls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ep, stuck := pair(t, srcp.Config{})
			send(t, stuck, ep.AddrPort(), "hello")
			peer := expect(t, ep, "hello").Session
			fill(t, ep, stuck.AddrPort())
			unlimited := func() error { return c.call(context.Background(), ep, peer) }

			wantError(t, c.call(within(t, moment), ep, peer), context.DeadlineExceeded)
			ctx, cancel := context.WithCancel(context.Background())
			waiting := blocked(t, func() error { return c.call(ctx, ep, peer) })
			cancel()
			wantError(t, waiting.result(t), context.Canceled)

			if c.setDeadline != nil {
				for _, d := range []time.Duration{-time.Hour, moment} {
					waiting = blocked(t, unlimited)
					deadline := time.Now().Add(d)
					must(t, c.setDeadline(ep, deadline))
					wantTimeout(t, waiting.result(t))
					wantEqual(t, "early", time.Now().Before(deadline), false)
					wantTimeout(t, unlimited())
					must(t, c.setDeadline(ep, time.Time{}))
				}
			} else {
				must(t, ep.SetDeadline(time.Now()))
			}

			waiting = blocked(t, unlimited)
			closing := begin(func() error { return ep.Shutdown(within(t, 4*moment)) })
			wantError(t, waiting.result(t), net.ErrClosed)
			wantError(t, closing.result(t), srcp.ErrAborted)
			wantError(t, unlimited(), net.ErrClosed)
		})
	}
}

func TestADeadlineCanBePutOffWhileBlocked(t *testing.T) {
	for name, later := range map[string]time.Time{"removed": {}, "extended": time.Now().AddDate(1000, 0, 0)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := pair(t, srcp.Config{})
			first := time.Now().Add(time.Second)
			must(t, b.SetReadDeadline(first))
			waiting := blocked(t, func() error { _, _, err := b.RecvFrom(nil); return err })
			must(t, b.SetReadDeadline(later))
			time.Sleep(time.Until(first) + moment)
			send(t, a, b.AddrPort(), "")
			must(t, waiting.result(t))
		})
	}
}

func TestAnExpiredCallDoesNothing(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	deliver(t, a, b.AddrPort(), "kept")
	expired := within(t, 0)
	wantError(t, a.Send(expired, []byte("not sent"), b.AddrPort()), context.DeadlineExceeded)
	_, err := b.Recv(expired, make([]byte, 10))
	wantError(t, err, context.DeadlineExceeded)

	must(t, a.SetWriteDeadline(time.Now()))
	wantTimeout(t, a.TrySendTo([]byte("not sent"), b.AddrPort()))
	// Each deadline is for one direction.
	send(t, b, a.AddrPort(), "back")
	expect(t, a, "back")
	expect(t, b, "kept")
	expectNothing(t, b)
}
