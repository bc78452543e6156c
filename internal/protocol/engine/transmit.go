package engine

import (
	"math"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// bulkPackets is the shortest train that goes on the Bulk lane. Below it, the
// fast path's lower latency outweighs its cost per packet.
const bulkPackets = 4

// After bulkMemory without such a train, that lane's code has left the processor's
// caches, and it takes coldBulkPackets to repay fetching it.
const bulkMemory, coldBulkPackets = 2 * time.Millisecond, 16

// transmit sends what is due, at most one train, and reports whether the
// session could send more at once. uncopied is what Fill was given, or nil.
func (s *Session) transmit(now Time, uncopied []byte) (more bool) {
	if s.migration != nil {
		s.migrateIfValid(now)
	}
	if s.ending.draining && s.state == stateOpen && s.proven && s.out.queued() == 0 {
		s.startClosing(now, wire.StatusDone, "")
	}
	switch s.state {
	case stateOpening:
		s.transmitOpening(now)
		return false
	case stateClosing:
		s.transmitClosing(now)
		return false
	case stateOpen, stateEnded:
	}
	s.out.retryAt, s.out.jammed = Never, false
	s.followRoute(now)
	s.reviewCredit(now)
	if s.acks.viaKernel && s.acks.due(now) {
		s.sendEmpty(now, packet.Kernel, 0)
	}
	// These go first, since a sender with full trains may not get further for seconds.
	s.transmitEchoes(now)
	s.transmitCheck(now)
	if s.transmitTrain(now, uncopied) {
		return true
	}
	s.transmitEmpty(now)
	s.transmitProbes(now)
	return false
}

// transmitTrain sends lost bytes and then new ones, as far as the windows, the
// pacer and holding allow. It reports whether it stopped only because the train
// was full.
func (s *Session) transmitTrain(now Time, uncopied []byte) (full bool) {
	o, c := &s.out, &s.congestion
	if now >= o.heldUntil {
		o.heldUntil = Never
	}
	if o.next == o.end && o.lost.len() == 0 {
		o.stall.set(now, noObstacle, &s.counters)
		return false
	}
	overhead := s.overhead() + wire.DataSize + s.in.ranges.listedLen()*wire.RangeSize
	payload := s.path.size - overhead
	cars := min(packet.MaxTrainPackets, packet.MaxTrainBytes/s.path.size)
	s.path.trainPayload = cars * payload
	// Bytes beyond atHand wait for the next Fill, even lost ones, and so do the repairs behind those.
	atHand := min(o.end, o.unfilled+position(len(uncopied)))
	end := max(o.next, atHand)
	if (o.heldUntil != Never || end < o.end) && int(end-o.next) < s.path.trainPayload {
		end = o.next
	}
	fresh := min(int(min(end, o.limit)-o.next), c.room(s.flight.bytes, s.path.size))
	lane := s.laneFor(now, (fresh+payload-1)/payload+o.lost.len())

	obstacle := noObstacle
	for ; cars > 0; cars-- {
		next, again := s.nextSpan(end, payload)
		if next.end = min(next.end, atHand); next.size() <= 0 {
			if o.next < end {
				obstacle = peerWindow
			}
			break
		}
		size := overhead + next.size()
		room := c.room(s.flight.bytes, s.path.size)
		if room < size || now < c.sendAt {
			obstacle = congestionWindow
			if room >= size {
				o.retryAt = c.sendAt
			}
			break
		}
		if !s.sendData(now, lane, next, s.dataFlags(next, again, size), uncopied) {
			// If the Network never has room again, some timeout must notice.
			s.life.pingNow = s.life.pingNow || s.flight.packets.len() == 0
			break
		}
		if s.noteSent(now, next, again, size); !again && size == s.path.size {
			cars -= s.sendRun(now, lane, end, cars-1, uncopied)
		}
	}
	o.stall.set(now, obstacle, &s.counters)
	if cars == 0 && o.heldUntil != Never && int(o.end-o.next) < s.path.trainPayload {
		// What is left came with the last message or so; its wait starts now.
		if o.heldUntil = now.Add(tailHoldTime); s.medium != packet.Socket {
			// Only the socket charges by the train, so elsewhere waiting saves nothing.
			o.heldUntil = Never
		}
	}
	return cars == 0
}

// laneFor chooses the lane for a train of so many packets.
func (s *Session) laneFor(now Time, packets int) packet.Lane {
	if lane := s.path.lane(now); lane == packet.Kernel || packets < bulkPackets {
		return lane
	}
	warm := now < s.engine.bulkWarmUntil
	if s.engine.bulkWarmUntil = now.Add(bulkMemory); warm || packets >= coldBulkPackets {
		return packet.Bulk
	}
	return packet.Direct
}

// nextSpan returns at most payload bytes to send, and whether they were sent before.
func (s *Session) nextSpan(end position, payload int) (next span, again bool) {
	o := &s.out
	for o.lost.len() > 0 {
		lost := o.lost.at(0)
		lost.start = max(lost.start, o.acked)
		if lost.size() > 0 && !s.flight.covers(*lost, o.acked) {
			return span{lost.start, min(lost.end, lost.start+position(payload))}, true
		}
		o.lost.pop()
	}
	next = span{o.next, min(end, o.next+position(payload))}
	if next.end > o.limit {
		// A sliver of credit is used only if no acknowledgement will widen it.
		next.end = o.limit
		if s.flight.bytes > 0 {
			next.end = o.next
		}
	}
	return next, false
}

func (s *Session) window() int { return min(s.congestion.window, int(s.out.limit-s.out.acked)) }

// smallWindow reports whether the sender must ask for acknowledgements, early enough
// to keep it open. One that holds two groups brings them by itself.
func (s *Session) smallWindow() bool { return s.window() < 2*ackGroup*s.path.size }

// dataFlags decides what a packet of size bytes that carries next asks of the peer.
func (s *Session) dataFlags(next span, again bool, size int) wire.Flags {
	o := &s.out
	var flags wire.Flags
	if max(next.end, o.next) < o.end {
		flags = wire.More
	}
	window, small := s.window(), s.smallWindow()
	fills := s.flight.bytes+2*size > window
	halfUsed := flags != 0 && o.unasked+size >= window/2
	lastRepair := again && o.lost.len() == 1 && o.lost.at(0).end == next.end
	if small && (halfUsed || fills && o.unasked+size >= window/4) || lastRepair || o.hurry && next.end == o.end {
		flags |= wire.AckNow
	}
	return flags
}

func (s *Session) noteSent(now Time, sent span, again bool, size int) {
	o := &s.out
	if again {
		if o.lost.at(0).start = sent.end; o.lost.at(0).size() == 0 {
			o.lost.pop()
		}
		s.counters.Retransmissions++
		s.engine.health.Retransmissions++
	} else {
		if o.next == o.acked {
			s.ending.movedAt = now
		}
		o.next = sent.end
		o.hurry = o.hurry && o.next < o.end
	}
	s.counters.DataPackets++
	s.flight.add(sentPacket{number: s.last, sentAt: now, span: sent, size: int32(size), again: again})
	s.congestion.pace(now, size, s.rtt.current())
	if size == s.path.size {
		s.path.wantLarger(now)
	}
}

// transmitEmpty sends a ping or a standalone acknowledgement if one is due.
func (s *Session) transmitEmpty(now Time) {
	o, l := &s.out, &s.life
	lane := s.path.lane(now)
	if o.hurry && o.next == o.end {
		o.hurry, l.pingNow = false, l.pingNow || o.unasked > 0
	}
	if !l.pingNow {
		if s.acks.due(now) {
			s.sendEmpty(now, lane, 0)
		}
		return
	}
	flags := wire.AckNow
	if l.viaKernel {
		lane = packet.Kernel
		if s.mayYield() {
			flags |= wire.Yield
			o.limit, o.yielded = o.next+allowance, s.last+1
		}
	}
	if l.unanswered > stallPings {
		flags |= wire.Stalled
	}
	if s.sendEmpty(now, lane, flags) {
		l.pingNow, l.viaKernel = false, false
		s.flight.add(sentPacket{number: s.last, sentAt: now, span: span{o.next, o.next}})
	}
}

// mayYield reports whether the session sits on credit that others could use.
func (s *Session) mayYield() bool {
	return s.out.queued() == 0 && s.out.limit > s.out.next+allowance
}

// sendEmpty is sendData without a payload.
func (s *Session) sendEmpty(now Time, lane packet.Lane, flags wire.Flags) bool {
	return s.sendData(now, lane, span{s.out.next, s.out.next}, flags|s.engine.crowdFlag(), nil)
}

// sendData sends one data packet with the bytes of payload and the present
// acknowledgement. It reports whether the Network had room.
func (s *Session) sendData(now Time, lane packet.Lane, payload span, flags wire.Flags, uncopied []byte) bool {
	b, _ := s.beginData(now, lane, payload, flags)
	if b == nil {
		return false
	}
	s.fillData(b, s.last, payload, uncopied)
	s.commit(1, len(b))
	if now < s.path.singlyUntil {
		s.engine.flush(now)
	}
	s.noteData(now, lane, payload, len(b))
	return true
}

// beginData is begin for a data packet. It also returns the room for the payload.
func (s *Session) beginData(now Time, lane packet.Lane, payload span, flags wire.Flags) (b, room []byte) {
	in, d := &s.in, &s.engine.outgoing
	fixed := wire.DataSize + in.ranges.listedLen()*wire.RangeSize
	if b = s.begin(now, wire.TypeData, lane, fixed+payload.size()); b == nil {
		return nil, nil
	}
	d.Flags, d.Position = flags, wire.Low(payload.start)
	d.Marks, d.Largest = s.acks.marks, wire.Low(s.acks.reported)
	d.Delay = uint16(min(max(0, now.Sub(s.acks.reportedAt))/time.Microsecond, math.MaxUint16))
	d.Received, d.Window = wire.Low(in.received), uint32(s.credit.limit-in.received)
	d.Messages = wire.Low(s.engine.config.Origin + in.complete)
	d.Ranges = d.Ranges[:0]
	for _, r := range in.ranges.list() {
		d.Ranges = append(d.Ranges, wire.Range{Start: uint32(r.start - in.received), End: uint32(r.end - in.received)})
	}
	d.Append(body(b))
	return b, b[wire.HeaderSize+fixed:][:payload.size()]
}

// noteData follows the sending of a data packet of size bytes.
func (s *Session) noteData(now Time, lane packet.Lane, payload span, size int) {
	flags := s.engine.outgoing.Flags
	switch {
	case payload.size() > 0:
		s.out.unasked += size
		if s.acks.dueAt != Never {
			s.counters.PiggybackedAcks++
		}
	case flags&wire.AckNow != 0:
		s.counters.Pings++
	default:
		s.counters.StandaloneAcks++
	}
	if flags&wire.AckNow != 0 {
		s.out.unasked = 0
	}
	s.acks.sent(lane)
	s.life.sent(now, lane)
	s.checkAfterSending(now, lane, payload)
	s.credit.advertised = s.credit.limit
}
