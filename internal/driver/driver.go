// Package driver runs an engine: it decides who polls, who sleeps, and when timers run.
//
// Waking a thread costs ten round trips, so callers do the driving. A send builds and
// kicks its own packet, and one blocked caller polls for all the others. A background
// goroutine takes over when no caller is around.
//
// The clock and the Poller are passed in, and only Await and Run block, so a simulator
// can run the rest in virtual time. Methods need the Driver's lock unless they say otherwise.
package driver

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

const (
	// keepAliveNap is how long the socket goes unwatched while the answers to a
	// round of keepalives come in.
	keepAliveNap = 400 * time.Microsecond
	// pollInterval is how often a caller that never blocks looks for packets.
	pollInterval = 80 * time.Microsecond
	// While mostWaking callers have yet to run, packets are left in their medium. Taken sooner,
	// they would wait so long for their replies that they needed acknowledgements of their own.
	mostWaking = 8
)

var processStart = time.Now()

// Now reads the process's monotonic clock.
func Now() engine.Time { return engine.Time(time.Since(processStart)) }

// Poller finds packets, and passes them to the Driver's Deliver and Report.
type Poller interface {
	// Poll delivers a batch or two if any are waiting, and reports whether it did. Like
	// Drain, it is called by one goroutine at a time, without the lock.
	Poll(now time.Duration) (found bool)
	// Drain delivers a batch or two. It reports true once it has delivered everything that
	// arrived before the last call with first set.
	Drain(first bool) (done bool)
	// Watch makes the next packet cause a Turn, or be delivered by another goroutine. After
	// Unwatch none does. After Doze, at least none from a socket does.
	Watch()
	Unwatch()
	Doze()
	// SetAlarm causes a Turn after d, in place of any earlier alarm.
	SetAlarm(d time.Duration)
	// Observe takes the engine's totals.
	Observe(health packet.Health, inflow packet.Inflow)
}

// state says who will see the next packet.
type state uint8

const (
	// sleeping: the packet wakes the background goroutine. The alarm is the engine's next deadline.
	sleeping state = iota
	// dozing: the alarm wakes it, very soon.
	dozing
	// polling: a blocked caller is spinning, or will once other goroutines have run. It sees to the timers too.
	polling
	// standby: a caller has just polled, and is expected back. The alarm is the backstop if it stays away.
	standby
	stopped
)

// Config is a Driver's settings.
type Config struct {
	Lock   *Lock
	Clock  func() engine.Time
	Poller Poller
	// Pollable is clear if Poll never finds anything.
	Pollable bool
	// SpinTime is that of srcp.Config.
	SpinTime time.Duration
}

// Driver is one shard: an engine, and all the state that decides when it runs.
type Driver struct {
	mu     *Lock
	clock  func() engine.Time
	poller Poller
	Engine *engine.Engine
	// Readers and Writers are the engine's signals.
	Readers, Writers Signal

	state state
	// users counts what the program has open. With none, and no session left, the Driver stops.
	users int
	// backlog is set if the engine could send more at once.
	backlog bool
	// polledAt is when someone last polled, and calledAt when a caller last transmitted.
	polledAt, calledAt engine.Time
	alarmAt            engine.Time
	busy               busyPeriod
	// parked counts the sleeping callers that care for latency.
	parked  int
	spare   []*sleeper
	spinner spinner
	// spins counts the calls of spin.
	spins uint64
	// vacancy is the number of a spin whose caller has let other goroutines run, or zero. Whoever
	// swaps it for zero is the polling caller, and owns the spinner.
	vacancy atomic.Uint64

	// These are written under the lock, for a polling goroutine to look at without it.
	// deadline is the engine's. woken counts the callers woken, and calls those that have transmitted.
	deadline     atomic.Int64
	woken, calls atomic.Uint32
	// waking counts the callers that have been woken, and have yet to run.
	waking atomic.Int32

	// receiving is the right to call Poll and Drain. It comes before the lock.
	receiving sync.Mutex
	// drainingSince is when a drain that is not yet done began, or Never.
	drainingSince engine.Time
}

// New returns a sleeping Driver with one user.
func New(config Config, e *engine.Engine) *Driver {
	d := &Driver{mu: config.Lock, clock: config.Clock, poller: config.Poller, Engine: e, users: 1, alarmAt: engine.Never, drainingSince: engine.Never}
	d.deadline.Store(int64(engine.Never))
	d.spinner = newSpinner(config)
	d.Readers.driver, d.Writers.driver = d, d
	e.Readers, e.Writers = &d.Readers, &d.Writers
	return d
}

// Lock takes the lock.
func (d *Driver) Lock() { d.mu.Lock() }

// Unlock releases it.
func (d *Driver) Unlock() { d.mu.Unlock() }

// Stopped reports whether the Driver has stopped for good.
func (d *Driver) Stopped() bool { return d.state == stopped }

// Users counts the calls of Retain and New that Release has not undone.
func (d *Driver) Users() int { return d.users }

// Retain keeps the Driver from stopping.
func (d *Driver) Retain() { d.users++ }

// Release undoes Retain.
func (d *Driver) Release() {
	d.users--
	d.transmit(d.clock())
}

func (d *Driver) finished() bool { return d.users == 0 && d.Engine.Live() == 0 }

// Deliver takes packets from any goroutine, without the lock.
func (d *Driver) Deliver(datagrams []packet.In) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.state == stopped {
		return
	}
	now := d.clock()
	for i := range datagrams {
		d.Engine.Receive(now, &datagrams[i])
	}
	if d.Engine.WorthCopyingEarly() {
		d.Readers.Raise()
	}
	// That reader is on its way out, and someone will transmit soon after.
	if len(datagrams) > 1 || !d.Engine.DeliveredDirectly() {
		d.transmit(now)
	}
}

// Report is Deliver for a Fault.
func (d *Driver) Report(fault *packet.Fault) {
	d.Apply(func(now engine.Time) { d.Engine.Fault(now, fault) })
}

// Rerouted says that the Network knows routes for which it answered ErrPending. It takes the lock.
func (d *Driver) Rerouted() { d.Apply(d.Engine.Reroute) }

// Apply calls f, which may use the engine, unless the Driver has stopped. It takes the lock.
func (d *Driver) Apply(f func(now engine.Time)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.state != stopped {
		now := d.clock()
		f(now)
		d.transmit(now)
	}
}

// transmit runs some of the engine's output, and makes sure that someone will run
// the rest, and its timers.
func (d *Driver) transmit(now engine.Time) {
	d.busy.note(now)
	d.backlog = d.Engine.Transmit(now)
	d.poller.Observe(d.Engine.Health(), d.Engine.Inflow())
	deadline := now
	if !d.backlog {
		deadline = d.Engine.Deadline()
	}
	d.deadline.Store(int64(deadline))
	d.setAlarm(now)
}

// Advance follows any call into the engine on the application's behalf. It may
// release the lock for a moment.
func (d *Driver) Advance() {
	if d.Engine.Active() && d.state != stopped {
		d.AdvanceAt(d.clock())
	}
}

// Received is Advance after a receive. Messages that are held go now, unless there are more to
// be received, whose replies can share their packets.
func (d *Driver) Received() {
	if d.Engine.Bursting() && d.waking.Load() == 0 && !d.Engine.Unread() {
		d.Engine.Push()
	}
	d.Advance()
}

// AdvanceAt is Advance even with nothing to send. It returns the time at which it finished.
func (d *Driver) AdvanceAt(now engine.Time) engine.Time {
	busy := now.Sub(d.calledAt) < urgentTakeover
	d.transmit(now)
	d.calls.Add(1)
	// A busy caller may never block, and with one core nobody else will look
	// for its acknowledgements.
	if unpolled := now.Sub(d.polledAt); busy && unpolled > pollInterval && (d.waking.Load() == 0 || unpolled > takeover) {
		d.PollOnce(now)
	}
	d.calledAt = d.clock()
	return d.calledAt
}

// PollOnce looks for packets, unless someone else is. It releases the lock meanwhile.
func (d *Driver) PollOnce(now engine.Time) {
	if !d.spinner.pollable || d.state == stopped {
		return
	}
	if d.polledAt = now; d.state != polling {
		d.state = standby
		d.poller.Unwatch()
	}
	d.mu.Unlock()
	d.poll(now)
	d.mu.Lock()
	d.setAlarm(now)
}

// Work advances for as long as more reports true, up to a window's worth, and lets
// other callers in meanwhile. It returns the time at which it finished.
func (d *Driver) Work(now engine.Time, more func() bool) engine.Time {
	const windowRounds = 32
	for range windowRounds {
		if now = d.AdvanceAt(now); d.mu.giveWay() {
			now = d.clock()
		}
		if d.state == stopped || !more() {
			break
		}
	}
	return now
}

// Push sends the messages that are held for packing.
func (d *Driver) Push() {
	if d.Engine.Push(); d.Engine.Active() && d.state != stopped {
		d.Work(d.clock(), func() bool { return d.backlog })
	}
}

// sleep leaves the next packet to the background goroutine.
func (d *Driver) sleep(now engine.Time) {
	d.state = sleeping
	d.poller.Watch()
	d.setAlarm(now)
}

// poll takes one turn at the packets and timers, and reports whether packets
// came. It must not have the lock.
func (d *Driver) poll(now engine.Time) (found bool) {
	if !d.receiving.TryLock() {
		return false
	}
	defer d.receiving.Unlock()
	if engine.Time(d.deadline.Load()) > now {
		d.drainingSince = engine.Never
		return d.poller.Poll(time.Duration(now))
	}
	return !d.drain(now)
}

// drain takes in some of what has arrived, and runs the timers once it has all that came
// before they were due. Going by steps lets the program answer each batch before the next.
func (d *Driver) drain(now engine.Time) (done bool) {
	first := d.drainingSince == engine.Never
	if first {
		d.drainingSince = now
	}
	if !d.poller.Drain(first) {
		return false
	}
	asOf := d.drainingSince
	if d.drainingSince = engine.Never; engine.Time(d.deadline.Load()) <= asOf {
		d.Apply(func(engine.Time) { d.Engine.Expire(asOf) })
	}
	return true
}

// Run is the background goroutine. It calls wait, which must block until the Poller has
// cause for a Turn, and returns once the Driver has stopped. It takes the lock.
func (d *Driver) Run(wait func() (alarm bool)) {
	for going, busy := true, false; going; {
		if busy {
			runtime.Gosched()
		}
		going, busy = d.Turn(!busy && wait())
	}
	// Nobody may still be in the Poller.
	d.receiving.Lock()
}

// Turn is one round of Run. It takes the lock, and reports whether the Driver goes on,
// and whether the next Turn must follow without waiting.
func (d *Driver) Turn(alarm bool) (going, busy bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if alarm {
		d.alarmAt = engine.Never
	}
	if d.state == polling {
		return true, false
	}
	if alarm && d.state == standby {
		// The caller has left them, and they have waited long enough.
		d.Engine.ReleaseHeld()
	}
	if d.Engine.Active() {
		d.transmit(d.clock())
	}
	round, woken := d.Engine.KeepAliveRound(), d.woken.Load()
	d.mu.Unlock()
	d.receiving.Lock()
	done := d.drain(d.clock())
	d.receiving.Unlock()
	d.mu.Lock()
	d.polledAt = d.clock()
	switch {
	case d.state == polling:
	case d.finished():
		d.state = stopped
	case d.backlog || !done:
		return true, true
	case d.Engine.KeepAliveRound() != round && d.woken.Load() == woken && d.state != standby:
		// Waking for each of thousands of answers would cost more than all the rest.
		d.state = dozing
		d.poller.Doze()
		d.ringAt(d.polledAt, min(d.polledAt.Add(keepAliveNap), engine.Time(d.deadline.Load())))
	default:
		d.sleep(d.polledAt)
	}
	return d.state != stopped, false
}
