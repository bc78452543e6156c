package sim

import (
	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

type eventKind uint8

const (
	// call runs f.
	call eventKind = iota
	// arrival brings datagram to host.
	arrival
	// poll has host read one medium.
	poll
	// alarm has host look at its engine's deadline.
	alarm
)

type event struct {
	at engine.Time
	// serial keeps simultaneous events in the order of their making.
	serial   uint64
	kind     eventKind
	medium   packet.Medium
	host     *Host
	datagram *Datagram
	f        func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.serial < other.serial
}

// agenda is a binary heap of events. container/heap would allocate for each,
// and hide the engine's own allocations from a test that counts them.
type agenda struct {
	events []event
	serial uint64
}

func (a *agenda) next() engine.Time {
	if len(a.events) == 0 {
		return engine.Never
	}
	return a.events[0].at
}

func (a *agenda) add(e event) {
	a.serial++
	e.serial = a.serial
	i := len(a.events)
	a.events = append(a.events, e)
	for ; i > 0 && e.before(&a.events[(i-1)/2]); i = (i - 1) / 2 {
		a.events[i] = a.events[(i-1)/2]
	}
	a.events[i] = e
}

func (a *agenda) take() event {
	size := len(a.events) - 1
	first, last := a.events[0], a.events[size]
	i := 0
	for child := 1; child < size; i, child = child, 2*child+1 {
		if child+1 < size && a.events[child+1].before(&a.events[child]) {
			child++
		}
		if !a.events[child].before(&last) {
			break
		}
		a.events[i] = a.events[child]
	}
	a.events[i] = last
	a.events = a.events[:size]
	return first
}
