package engine_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/sim"
)

// These tests have a quarter of the default sizes: the healthy message stands for 16 MiB.
const quarterMemory, largestSize, healthySize = 64 << 20, 16 << 20, 4 << 20

func quartered(c *engine.Config) { c.MaxMemory, c.MaxMessage = quarterMemory, largestSize }

// sendBlocking sends one message as a blocking call does.
func (n *node) sendBlocking(to *node, size int) {
	var rest []byte
	n.onTurn = func() {
		if rest == nil && n.send(to, size) {
			rest = []byte{}
		} else if rest == nil && n.session(to).BeginPieces(size) {
			rest = noise[:size]
		}
		for queued := 1; len(rest) > 0 && queued > 0; rest = rest[queued:] {
			queued = n.session(to).QueuePiece(rest)
		}
	}
	n.Do(n.onTurn)
}

// timeMessage returns how long a message takes, on a session that it opens.
func timeMessage(from, to *node, size int) time.Duration {
	from.rig.Helper()
	start, arrived := from.rig.Now(), false
	to.onMessage = func(s *engine.Session, _ []byte) { arrived = arrived || s.Remote() == from.Addr }
	from.sendBlocking(to, size)
	from.rig.until(time.Minute, "healthy message", func() bool { return arrived })
	return from.rig.Now().Sub(start)
}

func wantUsualSpeed(t *testing.T, from, to *node, size int) {
	t.Helper()
	r := newRig(t, 1)
	usual, took := timeMessage(r.add(), r.add(), size), timeMessage(from, to, size)
	if t.Logf("%d bytes took %v, and usually %v", size, took, usual); took > usual*5/4 {
		t.Error("that is too slow")
	}
}

func (n *node) audit() {
	n.rig.Helper()
	if err := n.Engine.Audit(n.Engine.LiveSessions()); err != nil {
		n.rig.Fatal(err)
	}
}

func TestStuckReadersDoNotSlowAHealthyPeer(t *testing.T) {
	for _, c := range []struct {
		peers, size int
		copyFits    bool
	}{{990, 100_000, true}, {16, largestSize, true}, {100, healthySize + 1, false}} {
		t.Run(fmt.Sprint(c.peers, "x", c.size), func(t *testing.T) {
			r := newRig(t, 1)
			many := r.add(quartered)
			var stuck []*node
			for range c.peers {
				peer := r.add(func(c *engine.Config) { c.MaxMemory = 1 })
				peer.deaf, stuck = true, append(stuck, peer)
				many.post(peer, 1)
			}
			for range 5 {
				r.pass(20 * ms)
				many.Do(func() {
					for _, peer := range stuck {
						for many.send(peer, c.size) {
						}
					}
				})
			}
			r.pass(200 * ms)
			many.audit()
			many.Do(func() {
				if fits := many.send(r.add(), healthySize+1); fits != c.copyFits {
					t.Errorf("room for a copy: %v", fits)
				}
			})
			r.pass(100 * ms)
			wantUsualSpeed(t, many, r.add(), healthySize+1)
			wantUsualSpeed(t, many, r.add(), largestSize)
		})
	}
}

func (r *rig) addSenders(count int, to *node, size int) (senders []*node) {
	for range count {
		// Without memory they keep no copy, which spares the test's own.
		n := r.add(func(c *engine.Config) { c.MaxMemory = 0 })
		n.sendBlocking(to, size)
		senders = append(senders, n)
	}
	return senders
}

func TestAPeerWhoseWindowIsClosingGetsNoReserve(t *testing.T) {
	const size = 100_000
	r := newRig(t, 1)
	many := r.add(func(c *engine.Config) { c.MaxMemory = 2 << 20 })
	for range 10 {
		stuck := r.add()
		stuck.deaf = true
		for range 100 {
			many.Do(func() { many.send(stuck, size) })
			r.pass(ms)
		}
	}
	many.post(r.add(), size)
}

func TestSlowSendersDoNotSlowAHealthyPeer(t *testing.T) {
	for _, size := range []int{largestSize, healthySize + 1<<20} {
		r := newRig(t, 1)
		sink := r.add(quartered)
		slow := r.addSenders(16, sink, size)
		for _, n := range slow {
			n.Link.Delay = 10 * ms
		}
		for start := r.Now(); sink.messages < len(slow) && !t.Failed(); {
			r.pass(3 * time.Second)
			sink.audit()
			healthy := r.add()
			wantUsualSpeed(t, healthy, sink, healthySize+1<<20)
			sink.messages--
			if r.Now().Sub(start) > 5*time.Minute {
				t.Fatalf("only %d slow messages have arrived", sink.messages)
			}
		}
	}
}

func TestFrozenSendersDoNotSlowAHealthyPeer(t *testing.T) {
	for _, c := range []struct {
		count, size int
		after       time.Duration
	}{{16, largestSize, 10 * ms}, {16, largestSize, 40 * ms}, {990, healthySize + 1<<20, 80 * ms}} {
		r := newRig(t, 1)
		sink := r.add(quartered)
		frozen := r.addSenders(c.count, sink, c.size)
		r.pass(c.after)
		for _, n := range frozen {
			n.Stall(time.Hour)
		}
		r.pass(3 * time.Second)
		sink.audit()
		wantUsualSpeed(t, r.add(), sink, healthySize+1<<20)
	}
}

func TestSendersThatFreezeInTurnLeaveRoomForASmallerMessage(t *testing.T) {
	const size = largestSize - 256<<10
	r := newRig(t, 1)
	sink := r.add(quartered)
	// With the headers, that passes all but the end of each message.
	sent := map[netip.AddrPort]int{}
	r.Drop = func(d *sim.Datagram) bool {
		sent[d.From] += len(d.Data)
		return sent[d.From] > size
	}
	for range 16 {
		r.addSenders(1, sink, size)
		r.pass(260 * ms)
	}
	if sink.audit(); sink.messages > 0 {
		t.Fatal("a sender finished")
	}
	wantUsualSpeed(t, r.add(), sink, healthySize+1<<20)
}

func TestOnlyAHolderThatHasStoppedIsEvicted(t *testing.T) {
	const size = 1 << 20
	for _, c := range []struct {
		reason string
		hold   func(r *rig, holder, sink *node)
	}{
		{"", func(_ *rig, holder, _ *node) { holder.Link.Delay = 1800 * ms }},
		{"stopped in mid-message", func(r *rig, holder, _ *node) { r.pass(300 * us); holder.Stall(10 * time.Second) }},
		{"too long", func(r *rig, _, sink *node) {
			sink.Application = nil
			r.pass(100 * ms)
			d, _ := sink.Engine.PeekWithin(100)
			sink.Engine.SetAside(r.Now(), d, 100)
			sink.Application = sink.turn
		}},
	} {
		r := newRig(t, 1)
		holder, sink := r.pair(func(c *engine.Config) { c.MaxMemory, c.MaxMessage = 1, size })
		s := holder.session(sink)
		holder.post(sink, size)
		r.pass(100 * us)
		c.hold(r, holder, sink)
		took := timeMessage(r.add(), sink, size)
		r.pass(10 * time.Second)
		switch f := s.Failure(); {
		case c.reason == "":
			if f != nil || sink.messages != 2 || took < 6*time.Second {
				t.Errorf("a slow sender got %+v, while another waited for %v", f, took)
			}
		case f == nil || !errors.Is(f.Cause, engine.ErrAborted) || !strings.Contains(f.Detail, c.reason) || f.Unconfirmed != 1:
			t.Errorf("got %+v, want %q", f, c.reason)
		case took < 4*time.Second || took > 7*time.Second:
			t.Errorf("%s: the other waited for %v", c.reason, took)
		}
	}
}

func TestUnreadStreamsLeaveAWindowForOneThatIsRead(t *testing.T) {
	r := newRig(t, 1)
	stream := func(c *engine.Config) { c.Kind = wire.Stream }
	listener := r.add(stream, quartered)
	for range 200 {
		r.add(stream).pour(listener, 64, engine.MaxChunk)
		r.pass(ms)
	}
	r.pass(200 * ms)
	for listener.Engine.Accept() != nil {
	}
	healthy, read, buf := r.add(stream), 0, make([]byte, 1<<20)
	// At this round trip the initial credit alone carries a quarter of the link's rate.
	healthy.Link.Delay = 180 * us
	var accepted *engine.Session
	listener.onTurn = func() {
		if accepted == nil {
			accepted = listener.Engine.Accept()
		}
		if accepted != nil {
			read += accepted.Read(buf)
		}
	}
	healthy.pour(listener, largestSize/engine.MaxChunk, engine.MaxChunk)
	r.until(25*ms, "16 MiB at over half the link's rate", func() bool { return read == largestSize })
	listener.audit()
}
