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
	// wakeUp is a packet in one medium waking host's driver.
	wakeUp
	// alarm is its alarm, and nextTurn the end of a turn that left work undone.
	alarm
	nextTurn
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

// eventQueue is a binary heap of events. container/heap would allocate for each,
// and hide the engine's own allocations from a test that counts them.
type eventQueue struct {
	events []event
	serial uint64
}

func (q *eventQueue) next() engine.Time {
	if len(q.events) == 0 {
		return engine.Never
	}
	return q.events[0].at
}

func (q *eventQueue) add(e event) {
	q.serial++
	e.serial = q.serial
	i := len(q.events)
	q.events = append(q.events, e)
	for ; i > 0 && e.before(&q.events[(i-1)/2]); i = (i - 1) / 2 {
		q.events[i] = q.events[(i-1)/2]
	}
	q.events[i] = e
}

func (q *eventQueue) take() event {
	size := len(q.events) - 1
	first, last := q.events[0], q.events[size]
	i := 0
	for child := 1; child < size; i, child = child, 2*child+1 {
		if child+1 < size && q.events[child+1].before(&q.events[child]) {
			child++
		}
		if !q.events[child].before(&last) {
			break
		}
		q.events[i] = q.events[child]
	}
	q.events[i] = last
	q.events = q.events[:size]
	return first
}
