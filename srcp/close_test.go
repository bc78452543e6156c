package srcp_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

func TestCloseWaitsForASlowReader(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	sent := fill(t, a, b.AddrPort())
	closing := blocked(t, a.Close)
	for buf := make([]byte, len(filler)); sent > 0; sent-- {
		_, _, err := b.RecvFrom(buf)
		must(t, err)
	}
	must(t, closing.result(t))
}

func TestMessagesOutliveTheirSender(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	send(t, a, b.AddrPort(), "one", "two")
	must(t, a.Close())
	expect(t, b, "one", "two")
	must(t, b.Close())
}

func TestShutdownCountsWhatItCuts(t *testing.T) {
	a, b := listen(t, srcp.Config{}), listen(t, srcp.Config{Events: true})
	sent := fill(t, a, b.AddrPort())
	err := a.Shutdown(within(t, moment))
	wantError(t, err, context.DeadlineExceeded)

	expectEvent(t, b, srcp.EventOpened)
	arrived := 0
	for buf := make([]byte, len(filler)); ; arrived++ {
		m, err := b.Recv(patient(t), buf)
		must(t, err)
		if m.Event != srcp.EventData {
			wantError(t, m.Err, srcp.ErrAborted)
			break
		}
	}
	wantPeerError(t, err, srcp.ErrAborted, b.AddrPort(), sent-arrived)
}

func TestCallsAfterClose(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	send(t, b, a.AddrPort(), "hello")
	session := expect(t, a, "hello").Session
	must(t, a.Close())

	ctx, to := patient(t), b.AddrPort()
	_, _, recvError := a.RecvFrom(nil)
	_, batchError := a.SendBatch(ctx, nil, to)
	for _, err := range []error{
		recvError, batchError, a.SendTo(nil, to), a.TrySendTo(nil, to), a.Flush(ctx), a.FlushPeer(ctx, to),
		a.Close(), a.Shutdown(ctx), a.SetDeadline(time.Time{}), session.TrySend(nil), session.Flush(ctx),
	} {
		wantError(t, err, net.ErrClosed)
	}
	a.Push()
	a.Abort(to, "")
	session.Abort("")
	wantEqual(t, "the messages received", a.Stats().MessagesReceived, 1)
}

func TestCloseInTheMiddleOfEverything(t *testing.T) {
	for round := range 50 {
		a, b := pair(t, srcp.Config{})
		go echo(b)
		ctx := context.Background()
		var calls []call
		for _, f := range []func() error{
			func() error { return a.SendTo(filler[:100], b.AddrPort()) },
			func() error { return a.Flush(ctx) },
			func() error { _, _, err := a.RecvFrom(make([]byte, 100)); return err },
			func() error { loan, err := a.Borrow(ctx); loan.Release(); return err },
			func() error { a.Push(); a.Stats(); return a.SetDeadline(time.Time{}) },
		} {
			calls = append(calls, begin(func() (err error) {
				for err == nil {
					err = f()
				}
				return err
			}))
		}
		time.Sleep(time.Duration(round) * 40 * time.Microsecond)
		first, second := begin(a.Close), begin(a.Close)
		one, other := first.result(t), second.result(t)
		if (one == nil) == (other == nil) || !errors.Is(errors.Join(one, other), net.ErrClosed) {
			t.Fatalf("two calls of Close returned %v and %v", one, other)
		}
		for _, c := range calls {
			wantError(t, c.result(t), net.ErrClosed)
		}
		_ = b.Close() // Its replies may have gone unread.
	}
}
