package engine_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/sim"
)

// cutTime is the 5 s of silence, and the wait for the next probe.
const cutTime = 5200 * ms

// chatter sends a message at each interval, whatever becomes of them, until the session ends.
func (n *node) chatter(to *node, interval time.Duration) {
	s := n.session(to)
	var next func()
	next = func() {
		if s.Queue(noise[:64]) == nil {
			s.Submit(n.rig.Now())
			n.After(interval, next)
		}
	}
	n.After(0, next)
}

func (n *node) cut() bool {
	s := n.only()
	return s.Medium == packet.Socket && strings.Contains(s.Reason, "firewall")
}

// passFast lets d pass, and reports whether XDP carried a packet for each message, both ways.
func (r *rig) passFast(d time.Duration, a, b *node) bool {
	bySocket := func() (sum int) {
		for _, n := range []*node{a, b} {
			sum += n.messages - int(n.only().Received[packet.XDP].Packets)
		}
		return sum
	}
	before, messages := bySocket(), a.messages+b.messages
	r.pass(d)
	return bySocket() <= before && a.messages+b.messages > messages
}

// eachRule runs test for each place of a rule that drops the port. Host a always
// checks the kernel lane. Unless b does too, it never leaves the fast path by itself.
func eachRule(t *testing.T, test func(t *testing.T, r *rig, a, b *node, rule *bool)) {
	for i, place := range []string{"our input", "our output", "the peer's input", "the peer's output"} {
		for _, peerChecks := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, peer checks %v", place, peerChecks), func(t *testing.T) {
				r := newRig(t, 1)
				a, b := r.pair()
				if !peerChecks {
					b.session(a).IgnoreFirewalls()
				}
				test(t, r, a, b, []*bool{&a.Device.DropInput, &a.Device.DropOutput, &b.Device.DropInput, &b.Device.DropOutput}[i])
			})
		}
	}
}

func TestFirewallCutsTheFastPathUntilItIsLifted(t *testing.T) {
	for _, senders := range []string{"a", "b", "ab"} {
		t.Run(senders, func(t *testing.T) {
			eachRule(t, func(t *testing.T, r *rig, a, b *node, rule *bool) {
				if strings.Contains(senders, "a") {
					a.chatter(b, 20*ms)
				}
				if strings.Contains(senders, "b") {
					b.chatter(a, 20*ms)
				}
				r.pass(2500 * ms)
				*rule = true
				start := r.Now()
				r.until(cutTime, "cut", a.cut)
				t.Log("cut after", r.Now().Sub(start))

				before, received := a.only(), [2]int{a.messages, b.messages}
				r.pass(10 * time.Second)
				if after := a.only(); after.Sent[packet.XDP] != before.Sent[packet.XDP] || after.Received[packet.XDP] != before.Received[packet.XDP] {
					t.Fatalf("XDP still carries packets:\n%+v\n%+v", before, after)
				}
				// The other way stays open, as on UDP.
				if closedToA := a.Device.DropInput || b.Device.DropOutput; closedToA && a.messages > received[0] || !closedToA && b.messages > received[1]+1 {
					t.Fatalf("messages passed the rule: from %v to %d and %d", received, a.messages, b.messages)
				}

				*rule = false
				r.pass(2 * time.Second)
				if !r.passFast(time.Second, a, b) || a.only().Medium != packet.XDP || b.only().Medium != packet.XDP {
					t.Errorf("the fast path is not back:\n%+v\n%+v", a.only(), b.only())
				}
			})
		})
	}
}

func TestFirewallEndsTheSession(t *testing.T) {
	for _, busy := range []bool{false, true} {
		t.Run(fmt.Sprint("busy ", busy), func(t *testing.T) {
			eachRule(t, func(t *testing.T, r *rig, a, b *node, rule *bool) {
				s := a.session(b)
				if busy {
					a.chatter(b, 100*ms)
					b.chatter(a, 100*ms)
				}
				r.pass(3 * time.Second)
				*rule = true
				r.until(a.config.KeepAlive+cutTime+a.config.PeerTimeout, "end", s.Ended)
				if f := s.Failure(); f == nil || !errors.Is(f.Cause, engine.ErrTimeout) {
					t.Errorf("the failure is %+v", f)
				}
			})
		})
	}
}

func TestFirewallAppliesToTheFirstMessageAfterAPause(t *testing.T) {
	for _, immediate := range []bool{false, true} {
		r := newRig(t, 1)
		a, b := r.pair()
		r.pass(2 * time.Second)
		a.Device.DropOutput = true
		r.pass(cutTime)
		a.Do(func() {
			a.Engine.Push()
			if s := a.session(b); !immediate || !s.SendImmediately(r.Now(), noise[:64]) {
				a.send(b, 64)
			}
		})
		if r.pass(10 * time.Second); b.messages > 0 {
			t.Errorf("a message passed the rule (sent immediately: %v)", immediate)
		}
	}
}

func TestFirewallAppliesToAPeerOnTheSocketAfterAPause(t *testing.T) {
	r := newRig(t, 1)
	client, server := r.add(), r.add()
	client.Device.FastPath = false
	client.Reroute()
	client.transfer(server, 1<<20, time.Second)
	r.pass(2 * time.Second)
	server.Device.DropInput, server.messages = true, 0
	r.pass(cutTime)
	client.chatter(server, 20*ms)
	if r.pass(10 * time.Second); server.messages > 0 {
		t.Errorf("%d messages passed the rule", server.messages)
	}
}

func TestAPeerCannotGuessItsWayPastTheFirewall(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	b.session(a).IgnoreFirewalls()
	b.chatter(a, 20*ms)
	a.Device.DropOutput = true
	id := a.session(b).ID()
	for range 11 {
		for serial := range 1 << 15 {
			echo := wire.Probe{Question: wire.QuestionLane, Serial: uint16(1<<15 | serial)}
			r.Inject(b.Addr, a.Addr, forge(wire.Header{Type: wire.TypeEcho, Session: id, Number: 1}, echo.Append(nil)))
		}
		r.pass(500 * ms)
	}
	if !a.cut() {
		t.Errorf("the session is not cut: %+v", a.only())
	}
}

func TestFirewallIsNotSuspectedWithoutCause(t *testing.T) {
	for name, setUp := range map[string]func(a, b *node){
		"idle":    func(_, _ *node) {},
		"busy":    func(a, b *node) { a.chatter(b, 5*ms); b.chatter(a, 5*ms) },
		"one way": func(a, b *node) { a.chatter(b, 5*ms) },
		"sparse":  func(a, b *node) { a.chatter(b, 7*time.Second) },
		"bulk": func(a, b *node) {
			b.Link.Bottleneck = &sim.Bottleneck{BitsPerSecond: 2e6, QueueBytes: 64 << 10}
			a.pour(b, 1000, 32<<10)
		},
		"30% loss": func(a, b *node) {
			a.Link.Loss, b.Link.Loss = 0.3, 0.3
			a.chatter(b, 50*ms)
		},
		"long path": func(a, b *node) {
			a.Link.Delay, b.Link.Delay = 400*ms, 400*ms
			a.chatter(b, 50*ms)
		},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(5) {
				r := newRig(t, seed)
				a, b := r.pair()
				setUp(a, b)
				for range 1200 {
					if r.pass(50 * ms); a.cut() || b.cut() {
						t.Fatalf("seed %d: cut at %v", seed, r.Elapsed())
					}
				}
			}
		})
	}
}

func TestOurOwnAbsenceIsNotAFirewall(t *testing.T) {
	for _, absence := range []time.Duration{900 * ms, 6 * time.Second, 20 * time.Second} {
		r := newRig(t, 1)
		a, b := r.pair()
		a.chatter(b, 20*ms)
		b.chatter(a, 20*ms)
		a.Inspect = func() {
			if a.cut() {
				t.Fatalf("cut at %v, with absences of %v", r.Elapsed(), absence)
			}
		}
		// Some absences begin with a probe out, and the first probes after each are lost.
		for i := range 10 {
			a.Device.DropOutput = true
			r.pass(time.Duration(i) * 130 * ms)
			a.Stall(absence)
			r.pass(absence + 150*ms)
			a.Device.DropOutput = false
			r.pass(time.Second)
		}
		if !r.passFast(time.Second, a, b) {
			t.Errorf("the fast path is not back after absences of %v", absence)
		}
	}
}

func TestOnlyTheFastPathCostsChecks(t *testing.T) {
	for name, c := range map[string]struct {
		fast, busy bool
		most       int
	}{"idle": {true, false, 0}, "socket": {false, true, 0}, "busy": {true, true, 2 * 60}} {
		r := newRig(t, 1)
		a, b := r.pair()
		for _, n := range []*node{a, b} {
			n.Device.FastPath = c.fast
			n.Reroute()
		}
		if c.busy {
			a.chatter(b, 20*ms)
		}
		r.pass(2 * time.Second)
		probes := 0
		r.Tap = func(d *sim.Datagram) {
			if d.Header().Type == wire.TypeProbe {
				probes++
			}
		}
		if r.pass(time.Minute); probes > c.most {
			t.Errorf("%s: %d probes in a minute", name, probes)
		}
	}
}

func TestIPsecPolicyStopsPacketsThatBypassTheKernel(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	b.session(a).IgnoreFirewalls()
	b.chatter(a, 20*ms)
	r.pass(time.Second)

	// The peer has no such policy, so our kernel takes nothing from it.
	a.Device.IPsec, a.Device.DropInput = true, true
	a.Reroute()
	before := a.messages
	if r.pass(3 * time.Second); a.messages > before || a.only().Drops[engine.DropBlocked] == 0 {
		t.Fatalf("%d plain messages were delivered: %+v", a.messages-before, a.only())
	}

	b.Device.IPsec, a.Device.DropInput = true, false
	b.Reroute()
	r.until(time.Second, "protected message", func() bool { return a.messages > before })

	for _, n := range []*node{a, b} {
		n.Device.IPsec = false
		n.Reroute()
	}
	if r.pass(time.Second); !r.passFast(time.Second, a, b) {
		t.Error("the fast path is not back")
	}
}
