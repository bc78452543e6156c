package engine_test

import (
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/sim"
)

func (n *node) setKeys(fills ...byte) {
	n.Do(func() { n.Engine.SetKeys(n.rig.Now(), newKeys(fills...)) })
}

func TestAnOrderlyRotationNeverPausesASession(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair(withKey(1))
	s := r.chatter(a, b)
	a.Inspect = func() {
		if s.Suspended() {
			t.Fatal("the session was suspended")
		}
	}
	for _, keys := range [][]byte{{1, 2}, {2, 1}, {2}} {
		for _, n := range []*node{a, b} {
			n.setKeys(keys...)
			r.pass(time.Second)
		}
		if want := newKey(keys[0]).Fingerprint(); a.only().Key != want || b.only().Key != want {
			t.Errorf("with the keys %v the session rests on %s and %s, not %s", keys, a.only().Key, b.only().Key, want)
		}
	}
	if b.messages < 600 || a.only().Retransmissions > 0 {
		t.Errorf("%d messages, with %d retransmissions", b.messages, a.only().Retransmissions)
	}
}

func TestRemovingAKeyEndsItsSessions(t *testing.T) {
	for name, drop := range map[string]func(*sim.Datagram) bool{
		"the peer answers": nil,
		// So does one of the first release.
		"the peer ignores the challenge": func(d *sim.Datagram) bool { return d.Header().Type == wire.TypeProof },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			a, b := r.pair(withKey(1))
			r.Drop = drop
			theirs, ours := r.chatter(a, b), r.chatter(b, a)
			b.setKeys(2, 1)
			r.pass(time.Minute + ms)
			if b.only().Key != newKey(1).Fingerprint() {
				t.Error("Stats hides that the peer lacks the new key")
			}
			b.setKeys(2)
			before := a.messages + b.messages
			r.wantFailure(ours, 4*time.Second, engine.ErrKey, "has been removed")
			if r.wantFailure(theirs, 10*ms, engine.ErrKey, "not accepted any more"); a.messages+b.messages != before {
				t.Errorf("%d messages passed after the removal", a.messages+b.messages-before)
			}
		})
	}
}

func TestAPeerThatIsCutOffIsNotBlamedForItsKeys(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair(withKey(1))
	s := a.session(b)
	r.Partition(a.Addr, b.Addr, time.Hour)
	a.setKeys(2)
	r.wantFailure(s, time.Minute, engine.ErrTimeout, "")
}

func TestStatsShowWhenAHostHasCaughtUp(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair(withKey(1))
	b.setKeys(2, 1)
	r.pass(time.Minute)
	a.setKeys(1, 2)
	if r.pass(ms); b.only().Key != newKey(2).Fingerprint() {
		t.Error("they still show the old key")
	}
}

func TestReplacingTheKeyEverywhereAtOnceOnlyPauses(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair(withKey(1))
	s := r.chatter(a, b)
	a.setKeys(2)
	r.pass(time.Second)
	b.setKeys(2)
	if r.pass(time.Second); s.Stopped() || b.messages < 200 {
		t.Errorf("%d messages, and the failure %+v", b.messages, s.Failure())
	}
}

func TestAnOpeningTakesUpTheNewKey(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.add(withKey(1)), r.add(withKey(2))
	r.Partition(a.Addr, b.Addr, time.Second)
	a.post(b, 1)
	r.pass(100 * ms)
	a.setKeys(2, 1)
	r.until(2*time.Second, "message", func() bool { return b.messages == 1 })
}
