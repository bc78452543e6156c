package engine_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/sim"
)

func TestBothSidesOpenAtOnce(t *testing.T) {
	for seed := range uint64(100) {
		r := newRig(t, seed)
		var options []option
		if seed%5 == 0 {
			options = append(options, withKey(1))
		}
		a, b := r.add(options...), r.add(options...)
		for _, n := range []*node{a, b} {
			n.Link.Loss, n.Link.Reordering, n.Link.Duplication, n.Link.Lateness = 0.2, 0.3, 0.3, 5*ms
		}
		a.post(b, 100)
		r.pass(time.Duration(seed%4) * 6 * us)
		b.post(a, 100)
		r.pass(5 * time.Second)
		if a.only(); a.messages != 1 || b.messages != 1 || a.session(b).ID() != b.session(a).PeerID() {
			t.Errorf("seed %d: %d and %d messages, want one each over one session", seed, a.messages, b.messages)
		}
	}
}

func TestUnansweredProbesDoNotHideADeath(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.add(), r.add()
	a.Link.DeadFastPath, a.Device.NoICMP = true, true
	a.post(b, 1)
	r.until(ms, "message", func() bool { return b.messages == 1 })
	a.Stop()
	r.until(b.config.PeerTimeout+time.Second, "timeout", b.session(a).Ended)
}

func TestProbeLeavesNoTrace(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.add(), r.add()
	s, err := a.Engine.Dial(r.Now(), packet.Addr{Remote: b.Addr, Port: a.Addr.Port()}, true)
	if err != nil {
		t.Fatal(err)
	}
	a.Do(func() {})
	if r.pass(ms); !s.Ended() || s.Failure() != nil || b.Engine.Held()+b.Engine.HalfOpen() != 0 {
		t.Errorf("ended: %v, with %+v; the peer has %d sessions and %d half-open sessions", s.Ended(), s.Failure(), b.Engine.Held(), b.Engine.HalfOpen())
	}
}

func TestKindsMustMatch(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.add(), r.add(func(c *engine.Config) { c.Kind = wire.Stream })
	a.post(b, 1)
	s := a.session(b)
	r.until(ms, "refusal", s.Ended)
	if f := s.Failure(); f == nil || !errors.Is(f.Cause, engine.ErrRefused) {
		t.Errorf("the failure is %+v", f)
	}
}

func TestCloseOutlastsItsLostPackets(t *testing.T) {
	for name, c := range map[string]struct{ statuses, replies int }{
		"statuses": {5, 0}, "replies": {0, 1000},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			a, b := r.pair()
			ours, theirs := a.session(b), b.session(a)
			r.Drop = func(d *sim.Datagram) bool {
				left := &c.replies
				if d.From == a.Addr {
					left = &c.statuses
				}
				if d.Header().Type < wire.TypeClose {
					return false
				}
				*left--
				return *left >= 0
			}
			a.post(b, 5000)
			a.Do(a.Engine.Close)
			r.until(2*time.Second, "end", func() bool { return ours.Ended() && theirs.Ended() })
			if ours.Failure() != nil || theirs.Failure() != nil || b.messages != 1 {
				t.Errorf("failures %+v and %+v, and %d messages", ours.Failure(), theirs.Failure(), b.messages)
			}
		})
	}
}

func TestSenderExitsBeforeTheReceiverReads(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	b.deaf = true
	a.pour(b, 20, 1000)
	a.Do(a.Engine.Close)
	r.until(5*ms, "close", func() bool { return a.Engine.Live() == 0 })
	if failures := a.Engine.Failures(); failures != nil {
		t.Errorf("the close failed: %+v", failures[0])
	}
	a.Stop()
	r.pass(time.Hour)
	b.deaf = false
	if b.Do(b.turn); b.messages != 20 || b.Engine.Held() != 0 {
		t.Errorf("%d messages were read, and %d sessions remain", b.messages, b.Engine.Held())
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	for name, c := range map[string]struct {
		mishap func(*node)
		cause  error
		within time.Duration
	}{
		"killed":    {(*node).Stop, engine.ErrReset, ms},
		"restarted": {func(n *node) { n.Stop(); n.start() }, engine.ErrReset, 2 * ms},
		"silent":    {func(n *node) { n.Stop(); n.Device.NoICMP = true }, engine.ErrTimeout, 31 * time.Second},
		"closed":    {func(n *node) { n.Do(n.Engine.Close) }, engine.ErrPeerClosed, ms},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			a, b := r.pair()
			s := a.session(b)
			c.mishap(b)
			a.pour(b, 3, 100)
			r.until(c.within, "failure", s.Ended)
			if _, f := a.Engine.Lookup(b.Addr); f == nil || !errors.Is(f.Cause, c.cause) || f.Unconfirmed != 3 || f.Peer != b.Addr {
				t.Errorf("the failure is %+v", f)
			}
			if _, f := a.Engine.Lookup(b.Addr); f != nil {
				t.Error("the failure was reported twice")
			}
		})
	}
}

func TestClosingSideLearnsOfUnreadMessagesDespiteLoss(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	s := a.session(b)
	b.deaf = true
	a.post(b, 100)
	r.pass(ms)
	lost := 0
	r.Drop = func(d *sim.Datagram) bool {
		if d.From == b.Addr && d.Header().Type == wire.TypeClose {
			lost++
			return lost <= 6
		}
		return false
	}
	a.Do(a.Engine.Close)
	b.Do(b.Engine.Close)
	r.until(time.Second, "end", func() bool { return a.Engine.Live()+b.Engine.Live() == 0 })
	if f := s.Failure(); f == nil || !errors.Is(f.Cause, engine.ErrPeerClosed) || f.Unconfirmed != 1 {
		t.Errorf("the failure is %+v", f)
	}
}

func TestPathThatCarriesOnlyPingsFails(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair(func(c *engine.Config) { c.PeerTimeout, c.KeepAlive = 3*time.Second, time.Second })
	b.Link.MaxSize = 300
	a.post(b, 100_000)
	s := a.session(b)
	r.until(4*time.Second, "failure", s.Ended)
	if f := s.Failure(); !errors.Is(f.Cause, engine.ErrTimeout) || !strings.Contains(f.Detail, "no data has reached it") {
		t.Errorf("the failure is %+v", f)
	}
	// At most a window every 23 ms, which is 1/128 of the timeout.
	if sent := a.stats().DataPackets; sent > 5000 {
		t.Errorf("%d data packets were sent in vain", sent)
	}
}

func TestSilentPeerTimesOutOnAPathSlowerThanKeepalives(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair(func(c *engine.Config) { c.PeerTimeout, c.KeepAlive = 2*time.Second, 20*ms })
	a.Link.Delay, b.Link.Delay = 40*ms, 40*ms
	a.transfer(b, 1<<20, time.Minute)
	s := a.session(b)
	b.Device.NoICMP = true
	b.Stop()
	a.post(b, 1)
	r.until(3*time.Second, "timeout", s.Ended)
}

func TestOurTimeoutHoldsWhenOnlyOurDirectionIsCut(t *testing.T) {
	r := newRig(t, 1)
	a := r.add(func(c *engine.Config) { c.PeerTimeout, c.KeepAlive = 3*time.Second, time.Second })
	b := r.add(func(c *engine.Config) { c.PeerTimeout, c.KeepAlive = time.Hour, 400*ms })
	a.transfer(b, 1<<20, time.Second)
	r.Partition(a.Addr, b.Addr, time.Hour)
	a.post(b, 1)
	s := a.session(b)
	r.until(3100*ms, "timeout", s.Ended)
	if f := s.Failure(); !errors.Is(f.Cause, engine.ErrTimeout) || !strings.Contains(f.Detail, "the peer is heard") {
		t.Errorf("the failure is %+v", f)
	}
}
