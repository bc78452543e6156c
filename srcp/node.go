package srcp

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/srcp/srcp/internal/driver/spin"
	"github.com/srcp/srcp/internal/path"
	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// rollCallNap is how long the socket goes unwatched while the answers to a
	// batch of keepalives come in.
	rollCallNap = 400 * time.Microsecond
	// pollInterval is how often a caller that never blocks looks for packets.
	pollInterval = 80 * time.Microsecond
)

// node joins an engine to its paths and drives them. Endpoints, listeners and
// streams are views of one.
//
// Sleeping costs ten round trips, so callers do the driving: a send builds and
// kicks its own packet, and a blocked call polls for a while. The background
// goroutine does it only when no caller is around. A node is in one of two modes:
//
//	attended  A caller is polling or expected back. Packets wake nobody, and the
//	          alarm is only the backstop for a caller that stays away.
//	watched   Packets wake the background goroutine, and the alarm is the
//	          engine's next deadline.
type node struct {
	paths *path.Set
	// done is closed when everything has been released.
	done chan struct{}
	// deadline is the engine's, for a polling goroutine to compare without the lock.
	deadline atomic.Int64

	mu     lock
	engine *engine.Engine
	// readers and writers are the engine's signals.
	readers, writers signal
	// users counts the views that are open. With none, and no session left, the
	// node stops.
	users   int
	stopped bool
	// backlog is set if the engine could send more at once.
	backlog bool

	// polling is set while some goroutine has the right to poll the paths.
	polling  bool
	attended bool
	// dozing is set while only the alarm can bring anyone to the socket.
	dozing bool
	// polledAt is when the paths were last polled, and calledAt when a caller
	// last transmitted.
	polledAt, calledAt engine.Time
	alarmAt            engine.Time
	spell              spell
	// parked counts the sleeping callers that care for latency. woken counts
	// wake-ups, and is atomic for the same reason as deadline.
	parked  int
	woken   atomic.Uint32
	spinner spinner
}

func newNode(address string, config *Config, kind wire.Kind, listen bool) (*node, error) {
	engineConfig, err := config.engineConfig(kind, listen)
	if err != nil {
		return nil, fmt.Errorf("srcp: %w", err)
	}
	pathConfig, err := config.pathConfig(address)
	if err != nil {
		return nil, fmt.Errorf("srcp: %w", err)
	}
	pathConfig.Dialled = !listen
	engineConfig.EagerLane = pathConfig.Mode == path.XDP || pathConfig.Mode == path.Daemon
	n := &node{done: make(chan struct{}), users: 1, alarmAt: engine.Never}
	n.deadline.Store(int64(engine.Never))
	n.spinner = spinner{time: min(cmp.Or(config.SpinTime, spin.Time), century), insistent: config.SpinTime != 0, limit: int32(runtime.GOMAXPROCS(0))}
	if n.paths, err = openPaths(pathConfig); err != nil {
		return nil, fmt.Errorf("srcp: %w", err)
	}
	engineConfig.Port, engineConfig.Network = n.paths.LocalAddr().Port(), n.paths.Namespace()
	outlet, handler := packet.Network(n.paths), path.Handler(n)
	if config.Tap != nil {
		t := &tap{Network: outlet, Handler: handler, show: config.Tap, bound: n.paths.LocalAddr()}
		outlet, handler = t, t
	}
	if n.engine, err = engine.New(engineConfig, outlet); err != nil {
		n.paths.Close()
		return nil, fmt.Errorf("srcp: %w", err)
	}
	n.readers.node, n.writers.node = n, n
	// Nobody times an Accept in microseconds.
	n.readers.patient = kind == wire.Stream
	n.engine.Readers, n.engine.Writers = &n.readers, &n.writers
	n.paths.Start(handler)
	go n.background()
	return n, nil
}

// draining counts the nodes in the process that are closed but not yet done. It
// is only a hint for openPaths.
var draining atomic.Int32

// openPaths waits a moment for a port that may be held by streams that were just
// closed, since with TCP it would be free at once.
func openPaths(config path.Config) (*path.Set, error) {
	for giveUpAt := clock().Add(portGrace); ; time.Sleep(time.Millisecond) {
		mayBeOurs := draining.Load() > 0
		paths, err := path.Open(config)
		if !errors.Is(err, syscall.EADDRINUSE) || !mayBeOurs || clock() > giveUpAt {
			return paths, err
		}
	}
}

// Deliver implements path.Handler.
func (n *node) Deliver(datagrams []packet.In) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopped {
		return
	}
	now := clock()
	for i := range datagrams {
		datagrams[i].Port = n.paths.LocalAddr().Port()
		n.engine.Receive(now, &datagrams[i])
	}
	n.paths.Weigh(n.engine.Inflow())
	if n.engine.WorthCopyingEarly() {
		n.readers.Raise()
	}
	// That reader is on its way out, and someone will transmit soon after.
	if len(datagrams) > 1 || !n.engine.DeliveredDirectly() {
		n.transmit(now)
	}
}

// Report implements path.Handler.
func (n *node) Report(fault *packet.Fault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.stopped {
		now := clock()
		fault.Port = n.paths.LocalAddr().Port()
		n.engine.Fault(now, fault)
		n.transmit(now)
	}
}

// transmit runs some of the engine's output, and makes sure that someone will run
// the rest, and its timers.
func (n *node) transmit(now engine.Time) {
	n.spell.note(now)
	n.backlog = n.engine.TransmitSome(now)
	n.paths.Publish(n.engine.Health())
	deadline := now
	if !n.backlog {
		deadline = n.engine.Deadline()
	}
	n.deadline.Store(int64(deadline))
	n.setAlarm(now)
}

// advance follows any call into the engine on the application's behalf. It may
// release the lock for a moment.
func (n *node) advance() {
	if n.engine.Active() && !n.stopped {
		n.advanceAt(clock())
	}
}

// advanceAt returns the time at which it finished.
func (n *node) advanceAt(now engine.Time) engine.Time {
	busy := now.Sub(n.calledAt) < urgentTakeover
	n.transmit(now)
	// A busy caller may never block, and with one core nobody else will look
	// for its acknowledgements.
	if busy && now.Sub(n.polledAt) > pollInterval {
		n.pollOnce(now)
	}
	n.calledAt = clock()
	return n.calledAt
}

// pollOnce looks for packets, unless someone else is. It releases the lock meanwhile.
func (n *node) pollOnce(now engine.Time) {
	if !path.Pollable || n.polling {
		return
	}
	n.polling = true
	n.attend()
	n.mu.Unlock()
	n.poll(now)
	n.mu.Lock()
	n.stopPolling(now)
}

// work advances for as long as more reports true, up to a window's worth, and lets
// other callers in meanwhile. It returns the time at which it finished.
func (n *node) work(now engine.Time, more func() bool) engine.Time {
	const windowRounds = 32
	for range windowRounds {
		if now = n.advanceAt(now); n.mu.giveWay() {
			now = clock()
		}
		if n.stopped || !more() {
			break
		}
	}
	return now
}

func (n *node) attend() {
	n.attended = true
	n.paths.Unwatch()
}

// watch hands the node over to the background goroutine.
func (n *node) watch(now engine.Time) {
	n.attended, n.dozing = false, false
	n.paths.Watch()
	n.setAlarm(now)
}

func (n *node) stopPolling(now engine.Time) {
	n.polling, n.polledAt = false, now
	n.setAlarm(now)
}

// poll takes one turn at the packets and timers, and reports whether packets
// came. It needs the right to poll, and not the lock.
func (n *node) poll(now engine.Time) (found bool) {
	if engine.Time(n.deadline.Load()) > now {
		return n.paths.Poll(time.Duration(now))
	}
	n.drain(now)
	return false
}

// drain takes in all that arrived before asOf, and then runs the timers.
func (n *node) drain(asOf engine.Time) {
	n.paths.Drain()
	if engine.Time(n.deadline.Load()) <= asOf {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.engine.Expire(asOf)
		n.transmit(clock())
	}
}

func (n *node) background() {
	for going, busy := true, false; going; {
		if busy {
			runtime.Gosched()
		}
		going, busy = n.backgroundTurn(!busy && n.paths.Wait())
	}
	n.paths.Close()
	draining.Add(-1)
	close(n.done)
}

// backgroundTurn reports whether the node goes on, and whether to do so without waiting.
func (n *node) backgroundTurn(alarm bool) (going, busy bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if alarm {
		n.alarmAt = engine.Never
	}
	if n.polling {
		// That caller sees to the alarm, and the node is attended.
		return true, false
	}
	n.polling = true
	if alarm && n.attended {
		// The caller has left them, and they have waited long enough.
		n.engine.ReleaseHeld()
	}
	if n.engine.Active() {
		n.transmit(clock())
	}
	rollCall, woken := n.engine.KeepAliveRound(), n.woken.Load()
	n.mu.Unlock()
	n.drain(clock())
	n.mu.Lock()
	n.polling, n.polledAt = false, clock()
	switch {
	case n.users == 0 && n.engine.Live() == 0:
		n.stopped = true
	case n.backlog:
		return true, true
	case n.engine.KeepAliveRound() != rollCall && n.woken.Load() == woken && !n.attended:
		// Waking for each of thousands of answers would cost more than all the rest.
		n.dozing = true
		n.paths.Doze()
		n.ringAt(n.polledAt, min(n.polledAt.Add(rollCallNap), engine.Time(n.deadline.Load())))
	default:
		n.watch(n.polledAt)
	}
	return !n.stopped, false
}

// release gives up a view. It may release the lock for a moment.
func (n *node) release() {
	n.users--
	if n.transmit(clock()); n.users == 0 {
		draining.Add(1)
		n.paths.BeginDraining()
	}
}
