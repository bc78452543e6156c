// Package sim runs real engines on a simulated network, in virtual time.
//
// A World holds the clock and the Hosts. A Host runs the real driver, and stands in
// for its sockets. Its Link says what happens to packets on their way to it.
// Everything follows from the World's seed, bit for bit. The package has no
// workload and checks no promise: those are in the engine's tests.
package sim

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// epoch is where the clock starts: 146 years in, and just below a carry through
// all its lower bits.
const epoch = engine.Time(1<<62 - 3*time.Millisecond)

// World is a network and its clock. It is not safe for concurrent use.
type World struct {
	// Random is the source of all chance. A workload may draw on it too.
	Random *rand.Rand
	// Tap, if set, sees each datagram as it leaves a host. It must not keep it.
	Tap func(*Datagram)
	// Drop, if set, chooses datagrams to lose besides those that Links do.
	Drop func(*Datagram) bool

	now    engine.Time
	events eventQueue
	hosts  map[netip.AddrPort]*Host
	// partitions holds when each ends, by sender and receiver.
	partitions map[[2]netip.AddrPort]engine.Time
	spare      []*Datagram
	// conversations are the TLS handshakes that are not yet stopped.
	conversations map[*conversation]bool
	err           error
}

// New returns a world with no hosts.
func New(seed uint64) *World {
	return &World{
		Random:        rand.New(rand.NewPCG(seed, seed)),
		now:           epoch,
		hosts:         map[netip.AddrPort]*Host{},
		partitions:    map[[2]netip.AddrPort]engine.Time{},
		conversations: map[*conversation]bool{},
	}
}

// Now reads the clock.
func (w *World) Now() engine.Time { return w.now }

// Elapsed is the time since the world began.
func (w *World) Elapsed() time.Duration { return w.now.Sub(epoch) }

// After calls f when d has passed. To call an engine, use Host.After.
func (w *World) After(d time.Duration, f func()) {
	w.events.add(event{at: w.now.Add(d), kind: call, f: f})
}

// Fail stops the world for good. The first error stands.
func (w *World) Fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// Err is why the world stopped, or nil. A Host stops it if its engine would
// keep a driver spinning.
func (w *World) Err() error { return w.err }

// Run lets d pass.
func (w *World) Run(d time.Duration) { w.RunUntil(d, func() bool { return false }) }

// RunUntil runs until done holds, and reports whether it did within limit.
func (w *World) RunUntil(limit time.Duration, done func() bool) bool {
	end := w.now.Add(limit)
	for w.err == nil {
		if done() {
			return true
		}
		if w.events.next() > end {
			w.now = end
			break
		}
		e := w.events.take()
		w.now = e.at
		w.perform(e)
	}
	return false
}

func (w *World) perform(e event) {
	switch {
	case e.kind == arrival:
		e.host.arrive(e.datagram)
	case e.host == nil:
		e.f()
	case e.host.stalledUntil > w.now:
		e.at = e.host.stalledUntil
		w.events.add(e)
	default:
		e.host.perform(e)
	}
}

// chance is true with probability p.
func (w *World) chance(p float64) bool { return p > 0 && w.Random.Float64() < p }
