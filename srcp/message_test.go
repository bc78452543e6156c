package srcp_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

func TestMessagesOfEverySizeArriveWhole(t *testing.T) {
	sizes := []int{0, 1, 0, 0}
	for size := 1100; size < 1500; size++ {
		sizes = append(sizes, size)
	}
	for size := 2; size < 1<<20; size *= 2 {
		sizes = append(sizes, size-1, size, size+1)
	}
	for name, key := range map[string]srcp.Key{"plain": nil, "keyed": srcp.NewKey()} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t, srcp.Config{Key: key})
			go echo(b)
			roundTrips(t, a, b.AddrPort(), sizes...)
		})
	}
}

func TestTheLargestMessageArrives(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	msg := noise(srcp.DefaultMaxMessage + 1)
	wantError(t, a.SendTo(msg, b.AddrPort()), srcp.ErrTooLarge)
	must(t, a.SendTo(msg[1:], b.AddrPort()))
	buf := make([]byte, len(msg))
	n, _, err := b.RecvFrom(buf)
	must(t, err)
	wantEqual(t, "intact", bytes.Equal(buf[:n], msg[1:]), true)
}

func TestTooLargeForThePeer(t *testing.T) {
	a, b := listen(t, srcp.Config{}), listen(t, srcp.Config{MaxMessage: 100})
	// The peer's limit is unknown until the session has opened.
	must(t, a.SendTo(noise(101), b.AddrPort()))
	wantPeerError(t, a.Flush(patient(t)), srcp.ErrTooLarge, b.AddrPort(), 1)

	deliver(t, a, b.AddrPort(), "before")
	err := a.SendTo(noise(101), b.AddrPort())
	wantError(t, err, srcp.ErrTooLarge)
	wantText(t, err.Error(), "the peer's Config.MaxMessage is 100")
	send(t, a, b.AddrPort(), string(noise(100)))
	expect(t, b, "before", string(noise(100)))
}

func TestAShortBufferLeavesTheMessage(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	send(t, a, b.AddrPort(), "12345", "next")
	_, _, err := b.RecvFrom(make([]byte, 4))
	wantError(t, err, io.ErrShortBuffer)
	_, err = b.Recv(patient(t), nil)
	short, ok := errors.AsType[*srcp.ShortBufferError](err)
	if !ok || short.Size != 5 || short.From != a.AddrPort() {
		t.Fatalf("got %v", err)
	}
	wantText(t, err.Error(), "5 bytes")
	expect(t, b, "12345", "next")
}

func TestSendToCopiesTheMessage(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	msg := []byte("first")
	must(t, a.SendTo(msg, b.AddrPort()))
	clear(msg)
	expect(t, b, "first")
}

func TestBothSidesMaySendFirst(t *testing.T) {
	for range 20 {
		a, b := pair(t, srcp.Config{})
		other := begin(func() error { return b.SendTo([]byte("from b"), a.AddrPort()) })
		send(t, a, b.AddrPort(), "from a")
		must(t, other.result(t))
		expect(t, a, "from b")
		expect(t, b, "from a")
		must(t, errors.Join(a.Flush(patient(t)), b.Flush(patient(t)), a.Close(), b.Close()))
	}
}

func TestASlowReaderSlowsOnlyItsSenders(t *testing.T) {
	a, slow := pair(t, impatient)
	sent := fill(t, a, slow.AddrPort())
	other := listen(t, srcp.Config{})
	go echo(other)
	roundTrips(t, a, other.AddrPort(), 10, 1<<20)

	time.Sleep(impatient.PeerTimeout + moment)
	last := begin(func() error { return a.SendTo([]byte("last"), slow.AddrPort()) })
	buf := make([]byte, len(filler))
	for range sent {
		n, _, err := slow.RecvFrom(buf)
		must(t, err)
		wantEqual(t, "the size", n, len(filler))
	}
	expect(t, slow, "last")
	must(t, errors.Join(last.result(t), a.Close()))
}

func TestMaxMemoryBoundsTheSendQueue(t *testing.T) {
	const limit = 256 << 10
	a, b := listen(t, srcp.Config{MaxMemory: limit}), listen(t, srcp.Config{})
	sent := fill(t, a, b.AddrPort())
	if queued := a.Stats().SendQueue; queued > limit+2*len(filler) {
		t.Fatalf("%d bytes are queued", queued)
	}
	waiting := begin(func() error { return a.SendTo(filler, b.AddrPort()) })
	for range sent + 1 {
		_, _, err := b.RecvFrom(make([]byte, len(filler)))
		must(t, err)
	}
	must(t, waiting.result(t))
}

func TestBatches(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	ctx := patient(t)
	msgs := bytes.Fields([]byte("aa bb cc dd eeeeee"))
	sent, err := a.SendBatch(ctx, append(msgs, make([]byte, srcp.DefaultMaxMessage+1), nil), b.AddrPort())
	wantError(t, err, srcp.ErrTooLarge)
	wantEqual(t, "the count sent", sent, len(msgs))
	sent, err = a.SendBatch(ctx, nil, b.AddrPort())
	must(t, errors.Join(err, a.Flush(ctx)))
	wantEqual(t, "the count sent of none", sent, 0)

	for _, step := range []struct {
		slots, room int
		want        string
	}{{0, 100, ""}, {2, 100, "aa bb "}, {9, 9, "cc dd "}, {9, 100, "eeeeee "}} {
		slots := make([]srcp.Message, step.slots)
		n, err := b.RecvBatch(ctx, make([]byte, step.room), slots)
		must(t, err)
		got := ""
		for _, m := range slots[:n] {
			got += string(m.Data) + " "
		}
		wantEqual(t, "the batch", got, step.want)
	}
	expectNothing(t, b)
}

func TestLoansLastUntilReleased(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	// More than any window, so that the loans must not hold the sender up.
	sizes := []int{0, 1, 1 << 20}
	for size := 3000; size < 6000; size++ {
		sizes = append(sizes, size)
	}
	sending := begin(func() (err error) {
		for _, size := range sizes {
			err = errors.Join(err, a.SendTo(noise(size), b.AddrPort()))
		}
		return err
	})
	ctx, loans := patient(t), make([]srcp.Loan, len(sizes))
	for i := range loans {
		var err error
		loans[i], err = b.Borrow(ctx)
		must(t, err)
		if i%3 == 2 {
			loans[i].Release()
			loans[i].Release()
		}
	}
	must(t, errors.Join(sending.result(t), b.Close()))
	for i := range loans {
		if i%3 != 2 && !bytes.Equal(loans[i].Data, noise(sizes[i])) {
			t.Fatalf("the loan of %d bytes has changed", sizes[i])
		}
		loans[i].Release()
		wantEqual(t, "the length after Release", len(loans[i].Data), 0)
	}
}

// burst sends numbered messages back to back, and returns their texts.
func burst(t *testing.T, from, to *srcp.Endpoint, count int) []string {
	t.Helper()
	texts, msgs := make([]string, count), make([][]byte, count)
	for i := range texts {
		texts[i] = strconv.Itoa(i)
		msgs[i] = []byte(texts[i])
	}
	for _, msg := range msgs {
		if err := from.SendTo(msg, to.AddrPort()); err != nil {
			t.Fatal(err)
		}
	}
	return texts
}

func TestTheEndOfABurstNeedsNoFurtherCall(t *testing.T) {
	// No keepalive comes to the rescue within the test's patience.
	a, b := pair(t, srcp.Config{PeerTimeout: time.Hour})
	for count := 1; count < 60; count++ {
		expect(t, b, burst(t, a, b, count)...)
	}
}

func TestHolding(t *testing.T) {
	const count = 20
	// packets returns the data packets that have left when a burst and then after return.
	packets := func(t *testing.T, a, b *srcp.Endpoint, after func()) uint64 {
		deliver(t, a, b.AddrPort(), "open")
		before := a.Stats()
		texts := burst(t, a, b, count)
		after()
		stats := a.Stats()
		expect(t, b, append([]string{"open"}, texts...)...)
		if stats.Peers[0].CongestionBlocked != before.Peers[0].CongestionBlocked {
			return 0
		}
		return stats.DataPackets - before.DataPackets
	}
	t.Run("packs a burst", func(t *testing.T) {
		a, b := pair(t, srcp.Config{})
		eventually(t, "messages share a packet", func() bool {
			sent := packets(t, a, b, a.Push)
			return sent > 0 && sent < count
		})
	})
	t.Run("NoDelay", func(t *testing.T) {
		a, b := pair(t, srcp.Config{NoDelay: true})
		for checked := 0; checked < 20; {
			if sent := packets(t, a, b, func() {}); sent >= count {
				checked++
			} else if sent > 0 {
				t.Fatalf("%d messages left in %d packets", count, sent)
			}
		}
	})
	t.Run("Push", func(t *testing.T) {
		a, b := pair(t, srcp.Config{})
		for range 20 {
			var pushed srcp.Stats
			packets(t, a, b, func() { a.Push(); pushed = a.Stats() })
			if later := a.Stats(); later.CongestionBlocked == 0 {
				wantEqual(t, "the packets sent by Push", pushed.DataPackets-pushed.Retransmissions, later.DataPackets-later.Retransmissions)
			}
		}
	})
}

func TestConcurrentSendersAndReceivers(t *testing.T) {
	const senders, receivers, each = 8, 4, 1000
	a, b := pair(t, srcp.Config{})
	c := listen(t, srcp.Config{})
	var calls []call
	for sender := range senders {
		ep := []*srcp.Endpoint{a, c}[sender%2]
		calls = append(calls, begin(func() (err error) {
			msg := make([]byte, 3000)
			for i := 0; i < each && err == nil; i++ {
				binary.BigEndian.PutUint32(msg, uint32(sender*each+i))
				if err = ep.SendTo(msg[:4+i*2], b.AddrPort()); i%100 == 0 {
					ep.Stats()
					err = errors.Join(err, ep.Flush(context.Background()))
				}
			}
			return err
		}))
	}
	seen := make([]int, senders*each)
	for range receivers {
		calls = append(calls, begin(func() error {
			buf, next := make([]byte, 3000), make([]int, senders)
			for range senders * each / receivers {
				n, _, err := b.RecvFrom(buf)
				if err != nil {
					return err
				}
				id := int(binary.BigEndian.Uint32(buf))
				if id%each < next[id/each] || n != 4+id%each*2 {
					return fmt.Errorf("message %d, of %d bytes, is cut or out of order", id, n)
				}
				next[id/each] = id%each + 1
				seen[id]++
			}
			return nil
		}))
	}
	for _, c := range calls {
		must(t, c.result(t))
	}
	for id, count := range seen {
		wantEqual(t, fmt.Sprint("the count of message ", id), count, 1)
	}
}

func TestPacketConn(t *testing.T) {
	var a, b net.PacketConn = listen(t, srcp.Config{}), listen(t, srcp.Config{})
	n, err := a.WriteTo([]byte("hello"), b.LocalAddr())
	must(t, err)
	wantEqual(t, "the count written", n, 5)
	buf := make([]byte, 10)
	n, from, err := b.ReadFrom(buf)
	must(t, err)
	wantEqual(t, "what was read", fmt.Sprint(string(buf[:n]), from), fmt.Sprint("hello", a.LocalAddr()))

	for _, to := range []net.Addr{nil, (*net.UDPAddr)(nil), &net.TCPAddr{}} {
		_, err := a.WriteTo(nil, to)
		wantText(t, fmt.Sprint(err), "*net.UDPAddr")
	}
	must(t, b.Close())
	_, from, err = b.ReadFrom(buf)
	wantError(t, err, net.ErrClosed)
	wantEqual(t, "the address with an error", from, nil)
}
