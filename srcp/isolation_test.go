package srcp_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/srcp/srcp/srcp"
)

// These tests show that no peer harms another. The simulator has those that need a clock.

func expectBytes(t *testing.T, ep *srcp.Endpoint, want []byte) {
	t.Helper()
	m, err := ep.Borrow(patient(t))
	must(t, err)
	defer m.Release()
	if !bytes.Equal(m.Data, want) {
		t.Fatalf("received %d bytes, want %d others", len(m.Data), len(want))
	}
}

// scarce has so little memory that a few stuck peers fill it.
var scarce = srcp.Config{MaxMemory: 4 << 20, MaxMessage: 8 << 20}

// exhausted returns an endpoint whose stuck peers hold all the memory that they can, and a message of the largest size.
func exhausted(t *testing.T) (ep *srcp.Endpoint, largest []byte) {
	ep, largest = listen(t, scarce), noise(scarce.MaxMessage)
	stuck := listen(t, srcp.Config{})
	deliver(t, ep, stuck.AddrPort(), "unread")
	must(t, ep.SendTo(largest, stuck.AddrPort()))
	for range 8 {
		fill(t, ep, listen(t, srcp.Config{}).AddrPort())
	}
	return ep, largest
}

func TestStuckReadersLeaveRoomForAHealthyPeer(t *testing.T) {
	t.Parallel()
	ep, largest := exhausted(t)
	healthy := listen(t, srcp.Config{})
	must(t, ep.TrySendTo(largest[:400<<10], healthy.AddrPort()))
	expectBytes(t, healthy, largest[:400<<10])
	wantError(t, ep.TrySendTo(largest, healthy.AddrPort()), srcp.ErrWouldBlock)
	msgs := [][]byte{largest, []byte("between"), largest[1:]}
	sending := begin(func() error { _, err := ep.SendBatch(patient(t), msgs, healthy.AddrPort()); return err })
	for _, msg := range msgs {
		expectBytes(t, healthy, msg)
	}
	must(t, errors.Join(sending.result(t), ep.FlushPeer(patient(t), healthy.AddrPort())))
}

func TestASendThatIsGivenUpInMidMessage(t *testing.T) {
	t.Parallel()
	ep, largest := exhausted(t)
	start := func(size int) (peer *srcp.Endpoint, giveUp func() error) {
		peer = listen(t, srcp.Config{Events: true, MaxMemory: 1})
		deliver(t, ep, peer.AddrPort(), "first")
		ctx, cancel := context.WithCancel(patient(t))
		sending := blocked(t, func() error { return ep.Send(ctx, largest[:size], peer.AddrPort()) })
		expectFirst := func() { expectEvent(t, peer, srcp.EventOpened); expect(t, peer, "first") }
		return peer, func() error { cancel(); defer expectFirst(); return sending.result(t) }
	}

	peer, giveUp := start(len(largest))
	err := giveUp()
	wantError(t, err, context.Canceled)
	wantError(t, err, srcp.ErrAborted)
	wantText(t, expectEvent(t, peer, srcp.EventFailed).Err.Error(), "in mid-message")

	// The rest of a shorter one fits the bound.
	peer, giveUp = start(600 << 10)
	must(t, giveUp())
	expectBytes(t, peer, largest[:600<<10])
}

func TestBlockedSendsGoInOrder(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	sent := fill(t, a, b.AddrPort())
	var waiting []call
	for i := range byte(5) {
		waiting = append(waiting, blocked(t, func() error { return a.SendTo(bytes.Repeat([]byte{i}, 5<<20), b.AddrPort()) }))
	}
	for range sent {
		expectBytes(t, b, filler)
	}
	for i, c := range waiting {
		expectBytes(t, b, bytes.Repeat([]byte{byte(i)}, 5<<20))
		must(t, c.result(t))
	}
}

func TestAnOversizedMessageHoldsUpOnlyItsPeer(t *testing.T) {
	ep, wordy, other := listen(t, srcp.Config{}), listen(t, srcp.Config{}), listen(t, srcp.Config{})
	long := string(noise(2000))
	deliver(t, wordy, ep.AddrPort(), long, "second", long, "fourth")
	wantEqual(t, "discarded unseen", ep.Discard(wordy.AddrPort()), false)
	_, err := ep.Recv(patient(t), make([]byte, 1024))
	wantError(t, err, io.ErrShortBuffer)
	expectNothing(t, ep)
	deliver(t, other, ep.AddrPort(), "one", "two")
	expect(t, ep, "one")

	// A program may grow its buffer by steps.
	_, err = ep.Recv(patient(t), make([]byte, 1999))
	wantError(t, err, io.ErrShortBuffer)
	m, err := ep.Recv(patient(t), make([]byte, 2000))
	must(t, err)
	wantEqual(t, "the message", string(m.Data), long)
	expect(t, ep, "two", "second")

	_, err = ep.Recv(patient(t), make([]byte, 1024))
	wantError(t, err, io.ErrShortBuffer)
	waiting := blocked(t, func() error { _, _, err := ep.RecvFrom(make([]byte, 1024)); return err })
	wantEqual(t, "discarded", ep.Discard(wordy.AddrPort()), true)
	must(t, waiting.result(t))
	must(t, errors.Join(ep.Close(), wordy.Close()))
}

func TestAbortingAnOversizedPeerAdmitsItsNextSession(t *testing.T) {
	ep, wordy := listen(t, srcp.Config{}), listen(t, srcp.Config{Events: true})
	deliver(t, wordy, ep.AddrPort(), "long")
	_, err := ep.Recv(patient(t), nil)
	wantError(t, err, io.ErrShortBuffer)
	ep.Abort(wordy.AddrPort(), "too long")
	expectEvent(t, wordy, srcp.EventOpened)
	expectEvent(t, wordy, srcp.EventFailed)
	wantError(t, wordy.Flush(patient(t)), srcp.ErrAborted)
	send(t, wordy, ep.AddrPort(), "")
	_, err = ep.Recv(patient(t), nil)
	must(t, err)
}

func TestARestartedPeerIsAnswered(t *testing.T) {
	server, client := pair(t, srcp.Config{})
	for range 3 {
		send(t, client, server.AddrPort(), "request")
		send(t, server, expect(t, server, "request").From, "reply")
		expect(t, client, "reply")
		client.Abort(server.AddrPort(), "restarting")
	}
	send(t, client, server.AddrPort(), "request")
	send(t, server, expect(t, server, "request").From, "reply")
	wantPeerError(t, server.FlushPeer(patient(t), client.AddrPort()), srcp.ErrAborted, client.AddrPort(), 0)
	rest, _ := errors.AsType[interface {
		error
		Unwrap() []error
	}](server.Flush(patient(t)))
	if rest == nil || len(rest.Unwrap()) != 2 {
		t.Fatalf("got %v, want the other two failures", rest)
	}
}

func TestAMessageThatOvertakesLeavesNothingOfTheOther(t *testing.T) {
	const size, passed = 1 << 20, 512 << 10
	for name, receive := range map[string]func(*srcp.Endpoint, []byte) error{
		"RecvFrom": func(ep *srcp.Endpoint, buf []byte) error { _, _, err := ep.RecvFrom(buf); return err },
		"Recv":     func(ep *srcp.Endpoint, buf []byte) error { _, err := ep.Recv(patient(t), buf); return err },
	} {
		large, small, ep := listen(t, srcp.Config{}), listen(t, srcp.Config{}), listen(t, srcp.Config{})
		r, buf := newRelay(t, ep.AddrPort()), bytes.Repeat([]byte("-"), size)
		var forwarded atomic.Int64
		r.set(func(packet []byte, forward func([]byte)) {
			if forwarded.Add(int64(len(packet))) < passed {
				forward(packet)
			}
		})
		must(t, large.SendTo(bytes.Repeat([]byte("S"), size), r.addr))
		eventually(t, name+" has made an early copy", func() bool {
			waiting := blocked(t, func() error { return receive(ep, buf) })
			send(t, small, ep.AddrPort(), "hi")
			must(t, waiting.result(t))
			wantEqual(t, "the message", string(buf[:2]), "hi")
			wantEqual(t, "the other's bytes", bytes.Count(buf, []byte("S")), 0)
			return bytes.Contains(buf, []byte{0})
		})
	}
}

func TestCopiesOfALoanAreReleasedOnce(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	borrow := func(msg []byte) srcp.Loan {
		must(t, a.SendTo(msg, b.AddrPort()))
		loan, err := b.Borrow(patient(t))
		must(t, err)
		return loan
	}
	// One size is lent in place, and the other is joined.
	for _, size := range []int{100, 20_000} {
		first := borrow(make([]byte, size))
		twin := first
		var group sync.WaitGroup
		group.Go(first.Release)
		group.Go(first.Release)
		group.Wait()
		want := noise(size)
		held := borrow(want)
		twin.Release()
		for range 400 {
			other := borrow(make([]byte, size))
			other.Release()
		}
		wantEqual(t, "a held loan is intact", bytes.Equal(held.Data, want), true)
	}
}

func TestALoanAllocatesNothing(t *testing.T) {
	const runs = 200
	a, b := pair(t, srcp.Config{})
	deliver(t, a, b.AddrPort(), slices.Repeat([]string{"message"}, runs+1)...)
	ctx := patient(t)
	wantEqual(t, "allocations", testing.AllocsPerRun(runs, func() {
		loan, err := b.Borrow(ctx)
		must(t, err)
		loan.Release()
	}), 0)
}

func startServing(t *testing.T, config srcp.Config) netip.AddrPort {
	server := listen(t, config)
	serving := begin(func() error { return server.Serve(t.Context(), func(m srcp.Message) []byte { return m.Data }) })
	t.Cleanup(func() { wantError(t, serving.result(t), context.Canceled) })
	return server.AddrPort()
}

func TestServeHoldsBackAClientThatReadsLate(t *testing.T) {
	t.Parallel()
	server, late := startServing(t, srcp.Config{}), listen(t, srcp.Config{})
	all, sent := noise(61_000), 0
	for err := error(nil); err == nil; sent++ {
		if err = late.Send(within(t, 5*moment), all[sent%1000:], server); err != nil {
			wantError(t, err, context.DeadlineExceeded)
			break
		}
	}
	roundTrips(t, listen(t, srcp.Config{}), server, 0, 10, 5<<20)
	for i := range sent {
		expectBytes(t, late, all[i%1000:])
	}
}

func TestServeAbortsTheLongestStuckWhenRepliesFillItsMemory(t *testing.T) {
	t.Parallel()
	server := startServing(t, srcp.Config{MaxMemory: 100 << 10})
	first, second := pair(t, srcp.Config{MaxMemory: 1})
	for _, stuck := range []*srcp.Endpoint{first, second} {
		wantError(t, overfill(within(t, 10*moment), stuck, server), context.DeadlineExceeded)
	}
	err := first.Flush(patient(t))
	wantError(t, err, srcp.ErrAborted)
	wantText(t, err.Error(), "replies were not being read")
	roundTrips(t, listen(t, srcp.Config{}), server, 10, 1<<20)
}

func TestServeWaitsForClientsThatAreReading(t *testing.T) {
	t.Parallel()
	server := startServing(t, srcp.Config{MaxMemory: 4 << 20})
	request := noise(3 << 20)
	var echoes []call
	for range 12 {
		client := listen(t, srcp.Config{Events: true})
		echoes = append(echoes, begin(func() error {
			for err := client.SendTo(request, server); ; {
				if err != nil {
					return err
				}
				var m srcp.Loan
				if m, err = client.Borrow(patient(t)); m.Err != nil || len(m.Data) == len(request) {
					return m.Err
				}
			}
		}))
	}
	for _, echo := range echoes {
		must(t, echo.result(t))
	}
}

func TestAnEchoServerAnswersNoEvent(t *testing.T) {
	t.Parallel()
	roundTrips(t, listen(t, srcp.Config{}), startServing(t, srcp.Config{Events: true}), 10, 0, 20)
}

func TestServeLeavesAFailureForCloseToReport(t *testing.T) {
	t.Parallel()
	client, server := pair(t, srcp.Config{})
	deliver(t, server, client.AddrPort(), "never read")
	deliver(t, client, server.AddrPort(), "request")
	must(t, client.Close())
	ctx, cancel := context.WithCancel(t.Context())
	wantError(t, server.Serve(ctx, func(m srcp.Message) []byte { cancel(); return m.Data }), context.Canceled)
	wantError(t, server.Close(), srcp.ErrPeerClosed)
}
