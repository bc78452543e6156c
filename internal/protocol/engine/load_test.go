package engine_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/sim"
)

func withIdlePings(c *engine.Config) { c.IdlePings = true }

func inProcess(shared *engine.Shared) option { return func(c *engine.Config) { c.Shared = shared } }

func (r *rig) addMany(count int, options ...option) (nodes []*node) {
	for range count {
		nodes = append(nodes, r.add(options...))
	}
	return nodes
}

// countPackets counts all that are sent from now on.
func (r *rig) countPackets() *int {
	var sent int
	r.Tap = func(*sim.Datagram) { sent++ }
	return &sent
}

func TestStarvedHostsSendLittleMoreThanIdleOnes(t *testing.T) {
	const hosts, rounds = 48, 5
	allToAll := func(starved bool) int {
		r := newRig(t, 1)
		nodes, sent := r.addMany(hosts), r.countPackets()
		for _, n := range nodes {
			if starved {
				n.Starve(time.Hour, 300*ms)
			}
		}
		for round := 1; round <= rounds; round++ {
			for _, n := range nodes {
				n.After(0, func() {
					for _, to := range nodes {
						n.send(to, 64)
					}
				})
			}
			for _, n := range nodes {
				r.until(10*time.Second, "end of the round", func() bool { return n.messages == round*hosts })
			}
			r.pass(ms)
		}
		return *sent
	}
	if idle, starved := allToAll(false), allToAll(true); starved > 2*idle {
		t.Errorf("idle hosts sent %d packets, and starved ones %d", idle, starved)
	}
}

func TestEnginesOfOneProcessShareTheRetryBudget(t *testing.T) {
	const streams = 1000
	r := newRig(t, 1)
	server, clients := r.add(), r.addMany(streams, inProcess(new(engine.Shared)))
	for _, c := range clients {
		c.post(server, 1)
	}
	r.pass(100 * ms)
	server.Stall(801 * ms)
	sent := r.countPackets()
	for _, c := range clients {
		c.post(server, 1)
	}
	if r.pass(800 * ms); *sent > streams*5/4 {
		t.Errorf("%d messages to a busy server took %d packets", streams, *sent)
	}
	r.until(2*ms, "delivery", func() bool { return server.messages == 2*streams })
}

func TestDeadPeersDoNotSlowTheRepairOfALoss(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	for _, dead := range r.addMany(500) {
		dead.Device.NoICMP = true
		dead.Stop()
		a.post(dead, 1)
	}
	r.pass(5 * time.Second)
	for i := range 500 {
		lost := false
		r.Drop = func(d *sim.Datagram) bool {
			first := !lost && d.To == b.Addr && len(d.Data) > 500
			lost = lost || first
			return first
		}
		a.post(b, 500)
		r.until(ms, "repair", func() bool { return b.messages == i+1 })
		r.pass(ms)
	}
}

func TestTimeSpentStoppedIsNotThePeersSilence(t *testing.T) {
	for name, prepare := range map[string]func(a, b *node){
		"open":    func(a, b *node) { a.post(b, 1); a.rig.pass(10 * ms); b.messages = 0 },
		"opening": func(*node, *node) {},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			a, b := r.add(), r.add()
			prepare(a, b)
			// The peer stops a little sooner, and goes on a little later.
			b.Stall(time.Hour + 2*time.Second)
			a.post(b, 1)
			r.pass(time.Second)
			a.Stall(time.Hour)
			r.pass(time.Hour + 3*time.Second)
			if a.session(b); b.messages != 1 {
				t.Error("the message did not arrive")
			}
		})
	}
}

func TestAStarvedProcessStillGivesUpOnADeadPeer(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	b.Device.NoICMP = true
	b.Stop()
	a.post(b, 1)
	s := a.session(b)
	a.Starve(time.Hour, time.Second)
	r.until(5*time.Minute, "failure", s.Ended)
}

func TestAKilledPeerIsNoticedWithinTwoSeconds(t *testing.T) {
	for name, key := range map[string]option{"plain": func(*engine.Config) {}, "keyed": withKey(1)} {
		for seed := range uint64(20) {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) {
				r := newRig(t, seed)
				server, pool := r.add(key, withIdlePings), r.addMany(100, key, withIdlePings, inProcess(new(engine.Shared)))
				var sessions []*engine.Session
				for _, c := range pool {
					c.post(server, 1)
					sessions = append(sessions, c.session(server))
					r.pass(time.Duration(r.Random.Int64N(int64(20 * ms))))
				}
				r.pass(time.Duration(r.Random.Int64N(int64(20 * time.Second))))
				server.Stop()
				// As Linux does by default, the host sends six ICMP errors, and then one a second.
				errorsSent, killedAt := 0, r.Now()
				r.Drop = func(d *sim.Datagram) bool {
					if d.To != server.Addr {
						return false
					}
					limited := errorsSent >= 6+int(r.Now().Sub(killedAt)/time.Second)
					errorsSent += count(!limited)
					return limited
				}
				r.pass(2 * time.Second)
				for i, s := range sessions {
					if f := s.Failure(); f == nil || !errors.Is(f.Cause, engine.ErrReset) {
						t.Fatalf("session %d has the failure %+v", i, f)
					}
				}
			})
		}
	}
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

func TestIdlePingsStretchWithTheSessions(t *testing.T) {
	// Each peer is a process of its own, with one session.
	for peers, most := range map[int]float64{1: 0.9, 100: 0.9, 2000: 0.12} {
		r := newRig(t, 1)
		many := r.add(withIdlePings, func(c *engine.Config) { c.MaxPeers = peers })
		for _, peer := range r.addMany(peers, withIdlePings) {
			peer.post(many, 1)
		}
		r.pass(15 * time.Second)
		var pings int
		r.Tap = func(d *sim.Datagram) {
			var data wire.Data
			h := d.Header()
			pings += count(h.Type == wire.TypeData && data.Parse(h.Body(d.Data)) == nil && data.Flags&wire.AckNow != 0)
		}
		r.pass(time.Minute)
		if rate := float64(pings) / float64(peers) / 60; rate > most || pings == 0 {
			t.Errorf("%d sessions take %.2f pings a second each", peers, rate)
		}
	}
}

func TestManyQuietSessionsCostNoMoreOnTheFastPath(t *testing.T) {
	const streams, rounds = 300, 20
	cost := func(fastPath bool) int {
		r := newRig(t, 1)
		server, clients := r.add(), r.addMany(streams, inProcess(new(engine.Shared)))
		server.onMessage = func(from *engine.Session, msg []byte) {
			if from.Queue(msg) == nil {
				from.Submit(r.Now())
			}
		}
		for _, n := range append(clients, server) {
			n.Device.FastPath = fastPath
			n.Reroute()
		}
		sent := r.countPackets()
		for range rounds {
			for _, c := range clients {
				c.post(server, 100)
			}
			r.pass(time.Second)
		}
		if clients[0].messages != rounds {
			t.Fatalf("%d echoes of %d", clients[0].messages, rounds)
		}
		return *sent
	}
	if socket, fast := cost(false), cost(true); fast > socket*11/10 {
		t.Errorf("%d packets by the socket, and %d with a fast path", socket, fast)
	}
}

func TestAResetEndsAKeyedSessionThatOneICMPErrorDidNot(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair(withKey(1))
	s := a.session(b)
	b.Stop()
	a.post(b, 1)
	r.pass(30 * us)
	b.start()
	r.until(time.Second+ms, "failure", s.Ended)
}
