package srcp_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/srcp/srcp/srcp"
)

func awaitNoPeers(t *testing.T, ep *srcp.Endpoint) {
	t.Helper()
	eventually(t, "the session has ended", func() bool { return len(ep.Stats().Peers) == 0 })
}

func TestAFailureIsReportedOnce(t *testing.T) {
	for name, report := range map[string]func(t *testing.T, a, b *srcp.Endpoint) error{
		"SendTo":    func(_ *testing.T, a, b *srcp.Endpoint) error { return a.SendTo([]byte("not sent"), b.AddrPort()) },
		"Flush":     func(t *testing.T, a, _ *srcp.Endpoint) error { return a.Flush(patient(t)) },
		"FlushPeer": func(t *testing.T, a, b *srcp.Endpoint) error { return a.FlushPeer(patient(t), b.AddrPort()) },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t, srcp.Config{})
			deliver(t, a, b.AddrPort(), "read", "unread", "unread")
			expect(t, b, "read")
			must(t, b.Close())
			awaitNoPeers(t, a)
			successor := listenAt(t, b.AddrPort().String(), srcp.Config{})

			// Receiving, and other peers, are not affected.
			roundTrips(t, a, a.AddrPort(), 10)
			wantPeerError(t, report(t, a, b), srcp.ErrPeerClosed, b.AddrPort(), 2)
			send(t, a, b.AddrPort(), "afresh")
			expect(t, successor, "afresh")
			must(t, a.Close())
		})
	}
}

func TestCloseReportsEveryFailure(t *testing.T) {
	t.Parallel()
	a := listen(t, impatient)
	first, second := silentPort(t), silentPort(t)
	send(t, a, first, "1")
	send(t, a, second, "1", "2")
	err := a.Close()
	wantError(t, err, srcp.ErrPeerTimeout)
	wantText(t, err.Error(), fmt.Sprintf("srcp: peer %v: timed out: no answer for 1.5s (1 message unconfirmed)", first))
	wantText(t, err.Error(), fmt.Sprintf("srcp: peer %v: timed out: no answer for 1.5s (2 messages unconfirmed)", second))
}

func TestNobodyListens(t *testing.T) {
	a, to := listen(t, impatient), vacantPort(t)
	_, err := a.SendBatch(patient(t), make([][]byte, 3), to)
	must(t, err)
	err = a.Flush(patient(t))
	wantPeerError(t, err, errGone, to, 3)
	wantEqual(t, "ECONNREFUSED", errors.Is(err, syscall.ECONNREFUSED), errors.Is(errGone, srcp.ErrRefused))
	must(t, a.Close())
}

func TestAKilledPeer(t *testing.T) {
	a, peer := listen(t, impatient), newChild("echo", loopback).start(t)
	to := peer.addr(t)
	roundTrips(t, a, to, 1, 2, 3)
	peer.kill()
	// The keepalive finds out, with nothing to send.
	awaitNoPeers(t, a)
	wantPeerError(t, a.SendTo(nil, to), errKilled, to, 0)
}

func TestARestartedPeer(t *testing.T) {
	a, peer := listen(t, srcp.Config{}), newChild("echo", loopback).start(t)
	// Through the relay, the port is never seen closed.
	to := newRelay(t, peer.addr(t)).addr
	roundTrips(t, a, to, 1)
	peer.kill()
	successor := listenAt(t, peer.line, srcp.Config{})

	_, err := a.SendBatch(patient(t), [][]byte{[]byte("lost"), []byte("lost")}, to)
	must(t, err)
	err = a.Flush(patient(t))
	wantPeerError(t, err, srcp.ErrReset, to, 2)
	wantError(t, err, syscall.ECONNRESET)
	send(t, a, to, "afresh")
	expect(t, successor, "afresh")
}

func TestAFailureEndsABlockedSend(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	fill(t, a, b.AddrPort())
	sending := blocked(t, func() error { return overfill(context.Background(), a, b.AddrPort()) })
	must(t, b.Close())
	err := sending.result(t)
	wantPeerError(t, err, srcp.ErrPeerClosed, b.AddrPort(), int(a.Stats().MessagesSent))
	must(t, a.Close())
}

func TestAbort(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	deliver(t, a, b.AddrPort(), "read", "discarded")
	expect(t, b, "read")
	b.Abort(a.AddrPort(), "bad\nrequest"+strings.Repeat("!", 1000))
	awaitNoPeers(t, a)
	err := a.SendTo(nil, b.AddrPort())
	wantPeerError(t, err, srcp.ErrAborted, b.AddrPort(), 1)
	wantText(t, err.Error(), "request!")
	if text := err.Error(); len(text) > 400 || strings.Contains(text, "\n") {
		t.Fatalf("the error is not one short line: %q", text)
	}
	send(t, a, b.AddrPort(), "afresh")
	expect(t, b, "afresh")
	must(t, errors.Join(b.Close(), a.Close()))
}

func TestFlushPeerIgnoresOtherPeers(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	must(t, a.FlushPeer(patient(t), b.AddrPort()))
	send(t, a, silentPort(t), "never acknowledged")
	deliver(t, a, b.AddrPort(), "acknowledged")
	wantEqual(t, "the messages that b holds", b.Stats().MessagesReceived, 1)
	wantError(t, a.Flush(within(t, moment)), context.DeadlineExceeded)
}

func TestMaxPeers(t *testing.T) {
	server := listen(t, srcp.Config{MaxPeers: 1})
	first, second := pair(t, srcp.Config{})
	deliver(t, first, server.AddrPort(), "first")
	wantError(t, server.SendTo(nil, second.AddrPort()), srcp.ErrTooManyPeers)
	send(t, second, server.AddrPort(), "refused")
	err := second.Flush(patient(t))
	wantPeerError(t, err, srcp.ErrRefused, server.AddrPort(), 1)
	wantError(t, err, syscall.ECONNREFUSED)

	expect(t, server, "first")
	must(t, first.Close())
	awaitNoPeers(t, server)
	send(t, second, server.AddrPort(), "second")
	expect(t, server, "second")
}

func TestKeysMustMatch(t *testing.T) {
	for name, keys := range map[string][2]srcp.Key{
		"different": {srcp.NewKey(), srcp.NewKey()}, "sender only": {srcp.NewKey(), nil}, "receiver only": {nil, srcp.NewKey()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := listen(t, srcp.Config{Key: keys[0]}), listen(t, srcp.Config{Key: keys[1], Events: true})
			send(t, a, b.AddrPort(), "secret")
			wantPeerError(t, a.Flush(patient(t)), srcp.ErrKey, b.AddrPort(), 1)
			expectNothing(t, b)
		})
	}
}

func TestMessagesAndStreamsDoNotMix(t *testing.T) {
	ep, l := listen(t, srcp.Config{}), listenStreamAt(t, loopback, srcp.Config{})
	send(t, ep, l.AddrPort(), "hello")
	wantPeerError(t, ep.Flush(patient(t)), srcp.ErrRefused, l.AddrPort(), 1)
	_, err := srcp.Dial(patient(t), ep.AddrPort().String(), srcp.Config{})
	wantPeerError(t, err, srcp.ErrRefused, ep.AddrPort(), 0)
}
