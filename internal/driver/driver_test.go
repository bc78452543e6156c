package driver

import (
	"context"
	"crypto/rand"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/driver/spin"
	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// pollTime is how much virtual time one look for packets takes.
const pollTime = time.Microsecond

// rig is a Driver in virtual time, and its Poller. No packet ever comes.
type rig struct {
	*Driver
	packet.Network
	now atomic.Int64
	// onPoll, if set, runs in each Poll.
	onPoll func()
	polls  atomic.Int64
	// These belong to the Driver's lock.
	watched bool
	ringsAt engine.Time
}

func newRig(t *testing.T, spinTime time.Duration) *rig {
	r := &rig{watched: true}
	r.now.Store(int64(time.Hour))
	e, err := engine.New(engine.Config{Random: rand.Reader, PeerTimeout: time.Minute, KeepAlive: time.Second}, r)
	if err != nil {
		t.Fatal(err)
	}
	r.Driver = New(Config{Lock: new(Lock), Clock: r.Now, Poller: r, Pollable: true, SpinTime: spinTime}, e)
	return r
}

func (r *rig) Now() engine.Time                     { return engine.Time(r.now.Load()) }
func (r *rig) Drain(bool) bool                      { return true }
func (r *rig) Watch()                               { r.watched = true }
func (r *rig) Unwatch()                             { r.watched = false }
func (r *rig) Doze()                                {}
func (r *rig) SetAlarm(d time.Duration)             { r.ringsAt = r.Now().Add(d) }
func (r *rig) Observe(packet.Health, packet.Inflow) {}

func (r *rig) Poll(time.Duration) bool {
	r.now.Add(int64(pollTime))
	if r.polls.Add(1); r.onPoll != nil {
		r.onPoll()
	}
	return false
}

// keepBusy makes the present busy period an old one.
func (r *rig) keepBusy() {
	r.Lock()
	defer r.Unlock()
	for range 4 {
		r.transmit(engine.Time(r.now.Add(int64(takeover))))
	}
}

// block waits for a signal of its own on another goroutine, until the test ends.
func (r *rig) block(t *testing.T, await func(context.Context, *Signal, *Gate), patient bool) *Signal {
	s, done := &Signal{driver: r.Driver, Patient: patient}, make(chan struct{})
	go func() {
		defer close(done)
		r.Lock()
		defer r.Unlock()
		for t.Context().Err() == nil {
			await(t.Context(), s, new(Gate))
		}
	}()
	t.Cleanup(func() { <-done })
	return s
}

// awaitAsleep returns once a caller has parked for each signal.
func (r *rig) awaitAsleep(t *testing.T, signals ...*Signal) {
	t.Helper()
	for _, s := range signals {
		for start, asleep := time.Now(), false; !asleep; runtime.Gosched() {
			if time.Since(start) > time.Minute {
				t.Fatal("a caller never went to sleep")
			}
			r.Lock()
			asleep = len(s.sleepers) > 0
			r.Unlock()
		}
	}
}

func (r *rig) polledFor() time.Duration { return time.Duration(r.polls.Load()) * pollTime }

func TestSpinTimeDecidesHowLongACallerPolls(t *testing.T) {
	for setting, want := range map[time.Duration]time.Duration{0: spin.Time, 3 * time.Millisecond: 3 * time.Millisecond, -1: 0} {
		r := newRig(t, setting)
		r.keepBusy()
		r.awaitAsleep(t, r.block(t, r.Await, false))
		if r.Lock(); (r.polledFor()-want).Abs() > 2*pollTime || !r.watched {
			t.Errorf("with a SpinTime of %v it polled for %v, want %v; packets are watched: %v", setting, r.polledFor(), want, r.watched)
		}
		r.Unlock()
	}
}

func TestACallerPollsOnlyBrieflyAfterALull(t *testing.T) {
	r := newRig(t, 0)
	r.Lock()
	r.AdvanceAt(r.Now())
	r.Unlock()
	if r.awaitAsleep(t, r.block(t, r.Await, false)); (r.polledFor() - freshSpin).Abs() > 2*pollTime {
		t.Errorf("it polled for %v, want %v", r.polledFor(), freshSpin)
	}
}

func TestSendingWithoutPollingLetsTheAlarmRing(t *testing.T) {
	r := newRig(t, 0)
	r.keepBusy()
	r.Lock()
	defer r.Unlock()
	start := r.Now()
	for r.PollOnce(start); r.Now() < r.ringsAt; r.transmit(engine.Time(r.now.Add(int64(200 * time.Microsecond)))) {
		if away := r.Now().Sub(start); away > 2*takeover {
			t.Fatalf("nobody has polled for %v, and the alarm has yet to ring", away)
		}
	}
	r.Unlock()
	r.Turn(true)
	if r.Lock(); !r.watched {
		t.Error("the caller stayed away, and packets still wake nobody")
	}
}

func TestAcceptPollsOnlyInABusyPeriod(t *testing.T) {
	for _, busy := range []bool{false, true} {
		r := newRig(t, 0)
		if r.keepBusy(); !busy {
			r.now.Add(int64(time.Second))
		}
		if r.awaitAsleep(t, r.block(t, r.AwaitRecurring, true)); r.polledFor() > 0 != busy {
			t.Errorf("busy is %v, and it polled for %v", busy, r.polledFor())
		}
	}
}

// Callers are woken at random, and take over from each other. In the end all must be
// asleep, with the next packet certain to be seen.
func TestSomeoneSeesTheNextPacketWhenCallersTakeOver(t *testing.T) {
	for round := range 200 {
		t.Run("", func(t *testing.T) {
			r := newRig(t, 0)
			var signals []*Signal
			wakes := 50
			r.onPoll = func() {
				r.Lock()
				defer r.Unlock()
				if wakes--; wakes > 0 {
					signals[(wakes*wakes+round)%len(signals)].Raise()
				}
			}
			r.keepBusy()
			r.Lock()
			for range 2 + round%12 {
				signals = append(signals, r.block(t, r.Await, false))
			}
			r.Unlock()
			for settled := false; !settled; {
				r.awaitAsleep(t, signals...)
				r.Lock()
				settled = r.parked == len(signals)
				if settled && (r.state == polling || !r.watched && r.ringsAt.Sub(r.Now()) > urgentTakeover || r.waking.Load() != 0) {
					t.Errorf("all are asleep in state %d, with the alarm %v away and %d waking", r.state, r.ringsAt.Sub(r.Now()), r.waking.Load())
				}
				r.Unlock()
			}
			if left := spinning.Load(); left != 0 {
				t.Errorf("%d spins were never ended", left)
			}
		})
	}
}
