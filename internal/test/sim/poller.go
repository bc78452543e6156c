package sim

import (
	"fmt"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

const (
	// tick is the least time between two turns of a driver that has no packets.
	tick = time.Microsecond
	// maxIdleTurns is how many turns in a row may leave the engine's deadline due, and do nothing else.
	maxIdleTurns = 16
)

// inbox is what has arrived by one medium and is not yet read.
type inbox struct {
	datagrams []*Datagram
	bytes     int
	// noticed is set while a wakeUp is in the event queue.
	noticed bool
}

// poller is a Host's driver.Poller, and its background goroutine.
type poller struct {
	host *Host
	// watched is set if packets wake the driver. Those on the socket do not while it dozes.
	watched, dozing bool
	alarmAt         engine.Time
	// busy is set while a nextTurn is in the event queue.
	busy bool
	// delivered is set by each packet, for the Host to clear.
	delivered bool
	// drainedAt is when the present drain ends.
	drainedAt engine.Time
	idleTurns int
	// in is kept so that nothing is allocated per packet.
	in [1]packet.In
}

func (p *poller) Poll(time.Duration) (found bool) {
	for medium := range packet.Media {
		found = p.deliver(medium) || found
	}
	return found
}

func (p *poller) Drain(first bool) (done bool) {
	h := p.host
	if first {
		if p.drainedAt = h.world.now; h.Engine.Deadline() <= h.world.now {
			p.drainedAt = h.world.now.Add(h.Device.DrainTime)
		}
	}
	p.Poll(0)
	return h.world.now >= p.drainedAt
}

func (p *poller) Watch() {
	p.watched, p.dozing = true, false
	for medium := range packet.Media {
		p.notice(medium)
	}
}

func (p *poller) Unwatch() { p.watched = false }

func (p *poller) Doze() { p.dozing = true }

func (p *poller) SetAlarm(d time.Duration) {
	w := p.host.world
	if p.alarmAt = engine.Never; d < engine.Never.Sub(w.now) {
		p.alarmAt = w.now.Add(max(d, tick))
		w.events.add(event{at: p.alarmAt, kind: alarm, host: p.host})
	}
}

// Observe follows each of the driver's transmissions.
func (p *poller) Observe(packet.Health, packet.Inflow) { p.host.inspect() }

func (p *poller) wakesFor(medium packet.Medium) bool {
	return p.watched && (!p.dozing || medium != packet.Socket) && len(p.host.inboxes[medium].datagrams) > 0
}

// notice has the medium's packets wake the driver, if they should.
func (p *poller) notice(medium packet.Medium) {
	h := p.host
	if box := &h.inboxes[medium]; p.wakesFor(medium) && !box.noticed {
		box.noticed = true
		h.world.events.add(event{at: h.world.now.Add(h.Device.Latency[medium]), kind: wakeUp, host: h, medium: medium})
	}
}

// wakes reports whether an event still calls for a turn.
func (p *poller) wakes(e event) bool {
	h := p.host
	switch {
	case e.kind == wakeUp:
		h.inboxes[e.medium].noticed = false
		return p.wakesFor(e.medium)
	case e.kind == nextTurn:
		p.busy = false
	case p.alarmAt <= e.at:
		p.alarmAt = engine.Never
	default:
		return false
	}
	return h.driver != nil
}

func (p *poller) turn(alarm bool) {
	h, w := p.host, p.host.world
	p.idleTurns++
	_, busy := h.driver.Turn(alarm)
	if busy && !p.busy {
		p.busy = true
		w.events.add(event{at: max(w.now, p.drainedAt), kind: nextTurn, host: h})
	}
	if busy || h.Engine.Deadline() > w.now.Add(-h.Device.DrainTime) {
		p.idleTurns = 0
	} else if p.idleTurns > maxIdleTurns {
		w.Fail(fmt.Errorf("at %v: busy loop: the deadline of %v does not advance", w.Elapsed(), h.Addr))
	}
	h.runApplication()
}

func (p *poller) deliver(medium packet.Medium) (found bool) {
	h := p.host
	box := &h.inboxes[medium]
	for _, d := range box.datagrams {
		if d.bounced {
			h.driver.Report(&packet.Fault{Remote: d.From, Port: h.localPort(d.To), Quote: d.Data, Err: errPortClosed, Kind: packet.PortClosed})
		} else {
			addr := packet.Addr{Local: h.Addr.Addr(), Remote: d.From, Port: h.localPort(d.To)}
			p.in[0] = packet.In{Addr: addr, Data: d.Data, Medium: medium, Congested: d.congested, Borrowed: h.Device.Borrow && medium != packet.Socket}
			h.driver.Deliver(p.in[:])
		}
		h.inspect()
		h.world.recycle(d)
	}
	found = len(box.datagrams) > 0
	p.delivered = p.delivered || found
	box.datagrams, box.bytes = box.datagrams[:0], 0
	return found
}
