package engine_test

import (
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

func TestTransmitHasATotalBudget(t *testing.T) {
	for name, c := range map[string]struct{ streams, size int }{
		"many small": {5 * engine.SessionBudget, 64},
		"few large":  {engine.SessionBudget / 2, engine.MaxChunk},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			d := r.dialMany(c.streams)
			sent := r.record()
			for range 8 {
				for _, s := range d.ours {
					r.write(s, noise[:c.size])
				}
			}
			ever, calls := map[uint16]bool{}, 0
			for more := true; more; calls++ {
				*sent = nil
				more = d.client.Engine.Transmit(r.Now())
				served := map[uint16]bool{}
				for _, p := range *sent {
					served[p.From.Port()], ever[p.From.Port()] = true, true
				}
				// The last turn may start with one packet of the budget left.
				if len(served) > engine.SessionBudget || len(*sent) >= engine.PacketBudget+packet.MaxBatchPackets {
					t.Fatalf("one call sent %d packets for %d sessions", len(*sent), len(served))
				}
			}
			if len(ever) != c.streams || calls < 2 {
				t.Errorf("%d calls served %d of %d streams", calls, len(ever), c.streams)
			}
		})
	}
}

func TestTransmitServesSessionsInTurn(t *testing.T) {
	const streams = 3*engine.SessionBudget + 1
	r := newRig(t, 1)
	d := r.dialMany(streams)
	sent := r.record()
	// Every stream has something new before each call.
	for len(*sent) < 3*streams {
		for _, s := range d.ours {
			r.write(s, noise[:1])
		}
		if !d.client.Engine.Transmit(r.Now()) {
			t.Fatal("one call served every stream")
		}
	}
	// The streams of one call may rejoin the queue in another order.
	lastTurn := map[uint16]int{}
	for i, p := range *sent {
		if last, served := lastTurn[p.From.Port()]; served != (i >= streams) || i-last > streams+engine.SessionBudget {
			t.Fatalf("%v has turn %d after turn %d", p.From, i, last)
		}
		lastTurn[p.From.Port()] = i
	}
}

func TestExpireHasABudget(t *testing.T) {
	const streams = 2*engine.ExpireBudget + 10
	r := newRig(t, 1)
	d := r.dialMany(streams)
	e := d.client.Engine
	// By then, every stream is due to send a keepalive.
	asOf := r.Now().Add(d.client.config.KeepAlive + time.Second)
	for _, want := range []int{engine.ExpireBudget, engine.ExpireBudget, 10} {
		if e.Deadline() > asOf {
			t.Fatal("the deadline has moved on, with timers still due")
		}
		e.Expire(asOf)
		expired := 0
		for _, s := range d.ours {
			if s.Active() {
				expired++
			}
		}
		if expired != want {
			t.Fatalf("one call ran the timers of %d sessions, want %d", expired, want)
		}
		for e.Transmit(asOf) {
		}
	}
	if e.Deadline() <= asOf {
		t.Error("the deadline stays in the past")
	}
}
