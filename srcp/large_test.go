package srcp_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

// Large messages are copied in and out while other calls run.
func TestLargeAndSmallMessagesFromManyGoroutines(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	sizes := []int{0, 1, 119, 120, 128 << 10, 128<<10 + 1, 1 << 20, 5<<20 + 3}
	const senders, readers = 4, 2
	want := noise(sizes[len(sizes)-1])
	var group sync.WaitGroup
	for range senders {
		group.Go(func() {
			for _, size := range sizes {
				if err := a.Send(patient(t), want[:size], b.AddrPort()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	var mu sync.Mutex
	counts := map[int]int{}
	for range readers {
		group.Go(func() {
			buf := make([]byte, len(want))
			for range senders * len(sizes) / readers {
				m, err := b.Recv(patient(t), buf)
				if err != nil || !bytes.Equal(m.Data, want[:len(m.Data)]) {
					t.Errorf("a message of %d bytes is damaged: %v", len(m.Data), err)
				}
				mu.Lock()
				counts[len(m.Data)]++
				mu.Unlock()
			}
		})
	}
	group.Wait()
	for _, size := range sizes {
		wantEqual(t, "messages of one size", counts[size], senders)
	}
}

// A send that returns nil has its message delivered or counted, whenever Close comes.
func TestClosingWhileALargeMessageIsCopied(t *testing.T) {
	large := noise(32 << 20)
	for _, drain := range []bool{true, false} {
		a, b := pair(t, srcp.Config{})
		deliver(t, a, b.AddrPort(), "first")
		expect(t, b, "first")
		sending := begin(func() error { return a.SendTo(large, b.AddrPort()) })
		eventually(t, "the message is begun", func() bool { return a.Stats().MessagesSent == 2 })
		ctx, cancel := context.WithCancel(patient(t))
		if !drain {
			cancel()
		}
		closed := a.Shutdown(ctx)
		cancel()
		must(t, sending.result(t))
		if failure := new(srcp.PeerError); !drain && errors.As(closed, &failure) {
			wantEqual(t, "unconfirmed", failure.Unconfirmed, 1)
			continue
		}
		must(t, closed)
		if m, err := b.Recv(patient(t), make([]byte, len(large))); err != nil || !bytes.Equal(m.Data, large) {
			t.Fatalf("%d bytes arrived: %v", len(m.Data), err)
		}
	}
}

// A reader's buffer may be part filled with one peer's message when another's overtakes it.
func TestLargeMessagesFromSeveralPeersStayApart(t *testing.T) {
	const peers, rounds, size = 3, 12, 2 << 20
	reader := listen(t, srcp.Config{SpinTime: time.Second})
	all := noise(peers * size)
	sources := map[netip.AddrPort][]byte{}
	var group sync.WaitGroup
	defer group.Wait()
	for source := range slices.Chunk(all, size) {
		ep := listen(t, srcp.Config{})
		sources[ep.AddrPort()] = source
		group.Go(func() {
			msg := make([]byte, size)
			for round := range 2 * rounds {
				// Odd rounds are short. The send must have let go of msg.
				n := copy(msg, source[round:][:(size-round)>>(round%2*15)])
				if err := ep.Send(patient(t), msg[:n], reader.AddrPort()); err != nil {
					t.Error(err)
				}
				clear(msg)
			}
		})
	}
	buf, next := make([]byte, size), map[netip.AddrPort]int{}
	for range peers * 2 * rounds {
		m, err := reader.Recv(patient(t), buf)
		must(t, err)
		round := next[m.From]
		if next[m.From]++; !bytes.Equal(m.Data, sources[m.From][round:][:(size-round)>>(round%2*15)]) {
			t.Fatalf("message %d from %v is damaged", round, m.From)
		}
	}
}

func TestAPollingReaderCopiesALargeMessageAsItArrivesAndLeavesNoTrace(t *testing.T) {
	const size, passed = 1 << 20, 512 << 10
	a, b := listen(t, srcp.Config{}), listen(t, srcp.Config{SpinTime: time.Second})
	r, msg, buf := newRelay(t, b.AddrPort()), noise(size), make([]byte, size)
	var forwarded atomic.Int64
	r.set(func(packet []byte, forward func([]byte)) {
		if forwarded.Add(int64(len(packet))) < passed {
			forward(packet)
		}
	})
	must(t, a.SendTo(msg, r.addr))
	eventually(t, "the reader has copied the message's start, and erased it", func() bool {
		buf[0] = 1
		_, err := b.Recv(within(t, moment), buf)
		wantError(t, err, context.DeadlineExceeded)
		wantEqual(t, "bytes left behind", size-1-bytes.Count(buf[1:], []byte{0}), 0)
		return buf[0] == 0
	})
	r.heal()
	if m, err := b.Recv(patient(t), make([]byte, size)); err != nil || !bytes.Equal(m.Data, msg) {
		t.Fatalf("%d bytes arrived: %v", len(m.Data), err)
	}
}

// A reply may be handed over before the acknowledgement that it carries is looked at.
func TestAReplyConfirmsItsRequest(t *testing.T) {
	polling := srcp.Config{SpinTime: time.Second}
	a, b, c := listen(t, polling), listen(t, srcp.Config{}), listen(t, polling)
	go echo(b)
	over, cancel := context.WithCancel(t.Context())
	cancel()
	for range 200 {
		roundTrips(t, a, b.AddrPort(), 64)
		must(t, a.Flush(over))
	}
	send(t, a, b.AddrPort(), "request")
	reply := expect(t, a, "request")
	reply.Session.Abort("done")
	must(t, reply.Session.Flush(patient(t)))

	roundTrips(t, c, b.AddrPort(), slices.Repeat([]int{64}, 200)...)
	must(t, c.Shutdown(over))
}

// A large message is used in place, yet no call may keep a pointer to it: the compiler would
// then move even the smallest buffer to the heap.
func TestBuffersMayStayOnTheStack(t *testing.T) {
	ep := listen(t, srcp.Config{})
	must(t, ep.Close())
	var err error
	allocations := func(call func()) float64 { return testing.AllocsPerRun(10, call) }
	wantEqual(t, "allocations", allocations(func() {
		var msg, buf [8]byte
		err = ep.SendTo(msg[:], ep.AddrPort())
		_, _, _ = ep.RecvFrom(buf[:])
	}), allocations(func() {
		err = ep.SendTo(nil, ep.AddrPort())
		_, _, _ = ep.RecvFrom(nil)
	}))
	wantError(t, err, net.ErrClosed)
}
