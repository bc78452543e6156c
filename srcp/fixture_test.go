package srcp_test

import (
	"bytes"
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/srcp"
)

const (
	// patience bounds every wait for something that must happen.
	patience = 20 * time.Second
	// moment is how long something that must not happen is given.
	moment = 50 * time.Millisecond

	loopback = "127.0.0.1:0"
)

// impatient notices a dead peer soon, even without ICMP.
var impatient = srcp.Config{PeerTimeout: 1500 * time.Millisecond, KeepAlive: 50 * time.Millisecond}

var (
	must       = testkit.Must
	wantError  = testkit.ErrorIs
	wantText   = testkit.Contains
	within     = testkit.Within
	eventually = testkit.Poll{Interval: time.Millisecond, Limit: patience}.Until
)

func wantEqual[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	testkit.Equal(t, what, got, want)
}

func wantPeerError(t testing.TB, err, cause error, peer netip.AddrPort, unconfirmed int) {
	t.Helper()
	failure, ok := errors.AsType[*srcp.PeerError](err)
	if !ok || !errors.Is(err, cause) || failure.Peer != peer || failure.Unconfirmed != unconfirmed {
		t.Fatalf("got %v, want a PeerError for %v: %v, with %d unconfirmed", err, peer, cause, unconfirmed)
	}
}

func patient(t testing.TB) context.Context { return within(t, patience) }

// call is a function running in a goroutine of its own.
type call chan error

func begin(f func() error) call {
	c := make(call, 1)
	go func() { c <- f() }()
	return c
}

// blocked begins f, and checks that it does not return at once.
func blocked(t testing.TB, f func() error) call {
	t.Helper()
	c := begin(f)
	select {
	case err := <-c:
		t.Fatalf("the call did not block: it returned %v", err)
	case <-time.After(moment):
	}
	return c
}

func (c call) result(t testing.TB) error {
	t.Helper()
	select {
	case err := <-c:
		return err
	case <-time.After(patience):
		t.Fatal("the call is still blocked")
		return nil
	}
}

// noise returns bytes that depend only on their number.
func noise(size int) []byte { return testkit.Noise(size, size) }

// listenAt returns an endpoint whose calls give up in the end, and which the test's cleanup closes.
func listenAt(t testing.TB, address string, config srcp.Config) *srcp.Endpoint {
	t.Helper()
	ep, err := srcp.Listen(address, config)
	must(t, err)
	must(t, ep.SetDeadline(time.Now().Add(3*patience)))
	t.Cleanup(func() { _ = ep.Shutdown(within(t, moment)) })
	return ep
}

func listen(t testing.TB, config srcp.Config) *srcp.Endpoint {
	t.Helper()
	return listenAt(t, loopback, config)
}

func pair(t testing.TB, config srcp.Config) (a, b *srcp.Endpoint) {
	t.Helper()
	return listen(t, config), listen(t, config)
}

// vacantPort returns a loopback address at which nothing listens.
func vacantPort(t testing.TB) netip.AddrPort {
	t.Helper()
	ep := listen(t, srcp.Config{})
	must(t, ep.Close())
	return ep.AddrPort()
}

func send(t testing.TB, ep *srcp.Endpoint, to netip.AddrPort, texts ...string) {
	t.Helper()
	for _, text := range texts {
		must(t, ep.SendTo([]byte(text), to))
	}
}

// deliver sends, and waits for the acknowledgement.
func deliver(t testing.TB, ep *srcp.Endpoint, to netip.AddrPort, texts ...string) {
	t.Helper()
	send(t, ep, to, texts...)
	must(t, ep.FlushPeer(patient(t), to))
}

// expect receives the texts, in order, and returns the last one's Message.
func expect(t testing.TB, ep *srcp.Endpoint, texts ...string) (m srcp.Message) {
	t.Helper()
	for _, text := range texts {
		m = expectEvent(t, ep, srcp.EventData)
		wantEqual(t, "the message", string(m.Data), text)
	}
	return m
}

func expectEvent(t testing.TB, ep *srcp.Endpoint, event srcp.Event) srcp.Message {
	t.Helper()
	m, err := ep.Recv(patient(t), make([]byte, 1024))
	must(t, err)
	if m.Event != event {
		t.Fatalf("received %v (%q, %v), want %v", m.Event, m.Data, m.Err, event)
	}
	return m
}

func expectNothing(t testing.TB, ep *srcp.Endpoint) {
	t.Helper()
	if m, err := ep.Recv(within(t, moment), make([]byte, 1024)); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("received %v (%q, %v), want nothing", m.Event, m.Data, err)
	}
}

// filler is the message with which fill fills.
var filler = make([]byte, 64<<10)

// fill sends to a peer that does not read until there is no room, for good, and
// returns the number of messages.
func fill(t testing.TB, ep *srcp.Endpoint, to netip.AddrPort) (sent int) {
	t.Helper()
	for refusals := 0; refusals < 10; {
		if err := ep.TrySendTo(filler, to); err == nil {
			sent, refusals = sent+1, 0
		} else {
			wantError(t, err, srcp.ErrWouldBlock)
			refusals++
			time.Sleep(moment / 5)
		}
		if sent*len(filler) > 64<<20 {
			t.Fatal("the queues have no bound")
		}
	}
	return sent
}

// overfill sends until an error, so it blocks if the peer does not read.
func overfill(ctx context.Context, ep *srcp.Endpoint, to netip.AddrPort) (err error) {
	for err == nil {
		err = ep.Send(ctx, filler, to)
	}
	return err
}

// echo returns every message to its session, until ep is closed.
func echo(ep *srcp.Endpoint) {
	ctx, buf := context.Background(), make([]byte, 1<<20)
	for {
		m, err := ep.Recv(ctx, buf)
		if err != nil {
			return
		}
		_ = m.Session.Send(ctx, m.Data) // The client notices.
	}
}

// roundTrips checks that each size comes back whole from an echo at to.
func roundTrips(t testing.TB, ep *srcp.Endpoint, to netip.AddrPort, sizes ...int) {
	t.Helper()
	for _, size := range sizes {
		msg, buf := noise(size), make([]byte, size)
		must(t, ep.SendTo(msg, to))
		m, err := ep.Recv(patient(t), buf)
		must(t, err)
		if m.From != to || !bytes.Equal(m.Data, msg) {
			t.Fatalf("sent %d bytes to %v, and got %d others from %v", size, to, len(m.Data), m.From)
		}
	}
}

func listenStreamAt(t testing.TB, address string, config srcp.Config) *srcp.Listener {
	t.Helper()
	l, err := srcp.ListenStream(address, config)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// owned makes a stream's calls give up in the end, and has the test's cleanup abort it.
func owned(t testing.TB, c *srcp.Conn, err error) *srcp.Conn {
	t.Helper()
	must(t, err)
	must(t, c.SetDeadline(time.Now().Add(3*patience)))
	t.Cleanup(func() { _ = c.Abort("the test is over") })
	return c
}

func dial(t testing.TB, address string, config srcp.Config) *srcp.Conn {
	t.Helper()
	c, err := srcp.Dial(patient(t), address, config)
	return owned(t, c, err)
}

func accept(t testing.TB, l *srcp.Listener) *srcp.Conn {
	t.Helper()
	c, err := l.AcceptConn(patient(t))
	return owned(t, c, err)
}

func streamPair(t testing.TB, config srcp.Config) (client, server *srcp.Conn) {
	t.Helper()
	l := listenStreamAt(t, loopback, config)
	client = dial(t, l.Addr().String(), config)
	return client, accept(t, l)
}

func write(t testing.TB, c *srcp.Conn, text string) {
	t.Helper()
	n, err := c.Write([]byte(text))
	must(t, err)
	wantEqual(t, "the count written", n, len(text))
}

// settled reports whether the control plane has done its work for a peer.
func settled(stats srcp.Stats) bool {
	return !strings.Contains(stats.Reason, "is being looked up") && !strings.Contains(stats.Reason, "is being set up")
}
