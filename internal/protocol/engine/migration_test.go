package engine_test

import (
	"bytes"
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

var (
	newPort    = netip.MustParseAddrPort("10.0.0.1:6002")
	newAddress = netip.MustParseAddrPort("192.0.2.1:6002")
)

// streamEnd is one side of a stream, which sends noise and checks what it reads.
type streamEnd struct {
	*node
	session            *engine.Session
	toSend, sent, read int
}

func (e *streamEnd) turn() {
	for buf := make([]byte, 4096); ; {
		n := e.session.Read(buf)
		if !bytes.Equal(buf[:n], noise[e.read:][:n]) {
			e.rig.Fatalf("the stream is damaged at %d", e.read)
		}
		if e.read += n; n == 0 {
			break
		}
	}
	for e.sent < e.toSend && !e.session.Stopped() {
		size := min(engine.MaxChunk, e.toSend-e.sent)
		if e.session.Queue(noise[e.sent:][:size]) != nil {
			break
		}
		e.sent += size
		e.session.Submit(e.rig.Now())
	}
}

func (e *streamEnd) write(size int) {
	e.toSend += size
	e.Do(e.turn)
}

func (r *rig) stream(options ...option) (client, server *streamEnd) {
	options = append(options, func(c *engine.Config) { c.Kind, c.IdlePings = wire.Stream, true })
	client, server = &streamEnd{node: r.add(options...)}, &streamEnd{node: r.add(options...)}
	client.Do(func() { client.session = client.node.session(server.node) })
	r.pass(10 * ms)
	server.session = server.Engine.Accept()
	client.Application, server.Application = client.turn, server.turn
	return client, server
}

func withAndWithoutKey(t *testing.T, test func(t *testing.T, options ...option)) {
	t.Run("plain", func(t *testing.T) { test(t) })
	t.Run("keyed", func(t *testing.T) { test(t, withKey(1)) })
}

func TestAStreamFollowsItsPeer(t *testing.T) {
	const size = 500_000
	withAndWithoutKey(t, func(t *testing.T, options ...option) {
		for seed := range uint64(24) {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				r, to := newRig(t, seed), []netip.AddrPort{newPort, newAddress}[seed%2]
				client, server := r.stream(options...)
				client.Link.Loss, server.Link.Loss = float64(seed/6)*0.03, float64(seed/6)*0.03
				// One side sends, or the other, or both.
				up, down := size*min(1, int(seed%3)), size*(1-int(seed%3)%2)
				client.write(up)
				server.write(down)
				r.pass(100 * us)
				client.Rebind(to)
				r.until(10*time.Second, "end of the transfer", func() bool { return server.read == up && client.read == down })
				if got := server.session.Remote(); got != to || server.Routes() != 1 {
					t.Fatalf("the peer is at %v with %d routes, want %v with one", got, server.Routes(), to)
				}
				client.Do(client.session.Close)
				r.until(2*time.Second, "end", func() bool { return client.Engine.Held()+server.Engine.Held() == 0 })
				if err := server.Engine.Audit([]*engine.Session{server.session}); err != nil || server.session.Failure() != nil {
					t.Fatal(err, server.session.Failure())
				}
			})
		}
	})
}

func TestACloseFromANewAddressEndsTheStream(t *testing.T) {
	withAndWithoutKey(t, func(t *testing.T, options ...option) {
		r := newRig(t, 1)
		client, server := r.stream(options...)
		client.Rebind(newPort)
		client.Do(client.session.Close)
		r.until(time.Second, "end", server.session.AtEnd)
	})
}

func TestANATMayRejectTheOldPort(t *testing.T) {
	withAndWithoutKey(t, func(t *testing.T, options ...option) {
		r := newRig(t, 1)
		client, server := r.stream(options...)
		client.Rebind(newPort)
		r.Tap = func(d *sim.Datagram) {
			if d.To == client.Addr {
				r.InjectPortClosed(d.To, d.From, d.Data)
			}
		}
		client.write(100)
		r.until(time.Second, "delivery", func() bool { return server.read == 100 })
	})
}

func TestAMessageSessionFailsWhenItsPeerMoves(t *testing.T) {
	withAndWithoutKey(t, func(t *testing.T, options ...option) {
		r := newRig(t, 1)
		a, b := r.pair(options...)
		moved, stayed := a.session(b), b.session(a)
		a.Rebind(newPort)
		a.post(b, 1)
		r.until(300*ms, "end on both sides", func() bool { return moved.Ended() && stayed.Ended() })
		for s, cause := range map[*engine.Session]error{moved: engine.ErrAborted, stayed: engine.ErrReset} {
			if f := s.Report(); !errors.Is(f.Cause, cause) || !strings.Contains(f.Detail, "address changed from 10.0.0.1:7000 to 10.0.0.1:6002") {
				t.Fatalf("the failure is %+v", f)
			}
		}
		if moved.Failure().Unconfirmed != 1 || b.messages != 0 {
			t.Fatalf("%d messages were delivered, with %+v", b.messages, moved.Failure())
		}
		a.post(b, 1)
		r.until(100*ms, "new session", func() bool { return b.messages == 1 })
	})
}

// The copies overtake the originals, and the probes are passed on, so that their echoes are copied too.
func TestCopiesDoNotDrawAStreamAway(t *testing.T) {
	withAndWithoutKey(t, func(t *testing.T, options ...option) {
		r := newRig(t, 1)
		client, server := r.stream(options...)
		var copied, drawn int
		r.Tap = func(d *sim.Datagram) {
			switch {
			case d.From == client.Addr:
				copied += len(d.Data)
				r.Inject(newAddress, d.To, d.Data)
			case d.To == newAddress:
				drawn += len(d.Data)
				r.Inject(d.From, client.Addr, d.Data)
			}
		}
		for range 20 {
			client.write(100)
			if r.pass(700 * ms); server.session.Remote() != client.Addr {
				t.Fatal("the stream has followed the copies")
			}
		}
		if server.read != 2000 || drawn == 0 || drawn > copied {
			t.Fatalf("%d bytes were read, and %d copied bytes drew %d", server.read, copied, drawn)
		}
	})
}

func TestAnUnprovenAddressGetsOnlyProbes(t *testing.T) {
	withAndWithoutKey(t, func(t *testing.T, options ...option) {
		r := newRig(t, 1)
		client, server := r.stream(options...)
		client.Rebind(newAddress)
		r.Partition(server.Addr, newAddress, time.Hour)
		sent := r.record()
		server.write(500_000)
		client.write(1)
		r.pass(5 * time.Second)
		// Replays must add nothing.
		var came, went int
		for _, d := range *sent {
			if d.From == newAddress {
				came++
				r.Inject(d.From, d.To, d.Data)
				r.pass(20 * ms)
			}
		}
		for _, d := range *sent {
			if d.To != newAddress {
				continue
			}
			if went++; d.Header().Type != wire.TypeProbe || len(d.Data) > wire.HeaderSize+wire.ProbeSize+wire.TagSize {
				t.Fatalf("the address was sent %+v", d.Header())
			}
		}
		if went == 0 || went > came || server.session.Remote() != client.Addr {
			t.Fatalf("%d packets drew %d, and the peer is at %v", came, went, server.session.Remote())
		}
	})
}
