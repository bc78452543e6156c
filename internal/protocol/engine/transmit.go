package engine

import (
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// bulkPackets is the shortest batch that goes on the Bulk lane. Below it, the
// fast path's lower latency outweighs its cost per packet.
const bulkPackets = 4

// After bulkMemory without such a batch, that lane's code has left the processor's
// caches, and it takes coldBulkPackets to repay fetching it.
const bulkMemory, coldBulkPackets = 2 * time.Millisecond, 16

// transmit sends what is due, at most one batch, and reports whether the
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
	s.path.clearRetry()
	s.path.followRoute(now)
	if s.trust != nil {
		if s.reviewTrust(now); s.state != stateOpen {
			return false
		}
	}
	s.tryDirectLane(now)
	s.reviewCredit(now)
	if s.in.acks.viaKernel && s.in.acks.due(now) {
		s.sendEmpty(now, packet.Kernel, 0)
	}
	// These go first, since a sender with full batches may not get further for seconds.
	s.transmitEchoes(now)
	s.transmitCheck(now)
	if s.path.info.MayShare {
		s.transmitSharing(now)
	}
	if s.transmitBatch(now, uncopied) {
		return true
	}
	s.transmitEmpty(now)
	s.transmitProbes(now)
	return false
}

// transmitBatch sends lost bytes and then new ones, as far as the windows, the
// pacer and holding allow. It reports whether it stopped only because the batch
// was full.
func (s *Session) transmitBatch(now Time, uncopied []byte) (full bool) {
	o, p := &s.out, &s.path
	if o.releaseIfDue(now); o.allSent() {
		o.stall.set(now, noObstacle, &s.counters)
		return false
	}
	overhead := s.packer.overhead() + s.in.ackSize()
	payload := p.mtu.size - overhead
	segments := min(packet.MaxBatchPackets, packet.MaxBatchBytes/p.mtu.size)
	end, atHand := o.planBatch(segments*payload, len(uncopied))
	fresh := min(int(min(end, o.limit)-o.next), p.room())
	lane := s.engine.batchLane(now, p.chooseLane(now), (fresh+payload-1)/payload+o.lost.len())

	obstacle := noObstacle
	for ; segments > 0; segments-- {
		next, again := o.nextSpan(end, payload, &p.flight)
		if next.end = min(next.end, atHand); next.size() <= 0 {
			if o.next < end {
				obstacle = peerWindow
			}
			break
		}
		size := overhead + next.size()
		if !p.maySend(now, size) {
			obstacle = congestionWindow
			break
		}
		if !s.sendData(now, lane, next, o.dataFlags(next, again, size, p), uncopied) {
			// If the Network never has room again, some timeout must notice.
			if p.flight.empty() {
				s.life.ping()
			}
			break
		}
		if s.noteSent(now, next, again, size); !again && size == p.mtu.size {
			segments -= s.sendRun(now, lane, end, segments-1, uncopied)
		}
	}
	// A packet that does not fit the window would otherwise wait out the long acknowledgement delay.
	if obstacle != noObstacle && p.rtt.lossless && o.unasked > 0 && p.retryAt == Never {
		s.life.ping()
	}
	o.stall.set(now, obstacle, &s.counters)
	if segments == 0 {
		o.holdTail(now, s.packer.medium)
	}
	return segments == 0
}

// batchLane chooses the lane for a batch of so many packets, where a single one would take lane.
func (e *Engine) batchLane(now Time, lane packet.Lane, packets int) packet.Lane {
	if lane == packet.Kernel || packets < bulkPackets {
		return lane
	}
	warm := now < e.bulkWarmUntil
	if e.bulkWarmUntil = now.Add(bulkMemory); warm || packets >= coldBulkPackets {
		return packet.Bulk
	}
	return packet.Direct
}

// noteSent follows the sending of a packet of size bytes with a payload.
func (s *Session) noteSent(now Time, sent span, again bool, size int) {
	s.out.sent(now, sent, again)
	s.path.rtt.lossless = s.packer.medium == packet.SharedMemory
	s.path.sent(sentPacket{number: s.packer.last, sentAt: now, span: sent, size: int32(size), again: again})
	if s.counters.DataPackets++; again {
		s.counters.Retransmissions++
		s.engine.health.Retransmissions++
	}
}

// transmitEmpty sends a ping or a standalone acknowledgement if one is due.
func (s *Session) transmitEmpty(now Time) {
	if s.out.needsPing() {
		s.life.ping()
	}
	if s.life.pingNow {
		s.transmitPing(now, 0)
	} else if s.in.acks.due(now) {
		s.sendEmpty(now, s.path.chooseLane(now), 0)
	}
}

// transmitPing sends the ping that is due, with further flags. It reports whether the Network had room.
func (s *Session) transmitPing(now Time, flags wire.Flags) bool {
	o, l := &s.out, &s.life
	lane := s.path.chooseLane(now)
	if flags |= wire.AckNow; l.viaKernel {
		lane = packet.Kernel
		if o.mayYield() {
			flags |= wire.Yield
			o.yield(s.packer.last + 1)
		}
	}
	if l.stalled() {
		flags |= wire.Stalled
	}
	if !s.sendEmpty(now, lane, flags) {
		return false
	}
	l.pingSent()
	s.path.flight.add(sentPacket{number: s.packer.last, sentAt: now, span: span{o.next, o.next}})
	return true
}

// sendEmpty is sendData without a payload.
func (s *Session) sendEmpty(now Time, lane packet.Lane, flags wire.Flags) bool {
	return s.sendData(now, lane, span{s.out.next, s.out.next}, flags|s.engine.manySessionsFlag(), nil)
}

// sendData sends one data packet with the bytes of payload and the present
// acknowledgement. It reports whether the Network had room.
func (s *Session) sendData(now Time, lane packet.Lane, payload span, flags wire.Flags, uncopied []byte) bool {
	b, _ := s.beginData(now, lane, payload, flags)
	if b == nil {
		return false
	}
	s.packer.fillData(b, s.packer.last, payload, &s.out, uncopied)
	s.commit(1, len(b))
	if !s.path.mayBatch(now) {
		s.engine.flush(now)
	}
	s.noteData(now, lane, payload, len(b))
	return true
}

// beginData is begin for a data packet. It also returns the room for the payload.
func (s *Session) beginData(now Time, lane packet.Lane, payload span, flags wire.Flags) (b, room []byte) {
	d, fixed := &s.engine.outgoing, s.in.ackSize()
	if b = s.begin(now, wire.TypeData, lane, fixed+payload.size()); b == nil {
		return nil, nil
	}
	d.Flags, d.Position = flags, wire.Low(payload.start)
	s.in.putAck(now, d)
	d.Append(body(b))
	return b, b[wire.HeaderSize+fixed:][:payload.size()]
}

// noteData follows the sending of a data packet of size bytes.
func (s *Session) noteData(now Time, lane packet.Lane, payload span, size int) {
	flags := s.engine.outgoing.Flags
	switch {
	case payload.size() > 0:
		s.out.noteUnasked(size)
		if s.in.acks.pending() {
			s.counters.PiggybackedAcks++
		}
	case flags&wire.AckNow != 0:
		s.counters.Pings++
	default:
		s.counters.StandaloneAcks++
	}
	if flags&wire.AckNow != 0 {
		s.out.clearUnasked()
	}
	s.in.ackSent(lane)
	s.life.sent(now, lane)
	s.path.checkAfterSending(now, lane, payload.size() > 0, s.life.unanswered > 0)
}

// sendOnKernelLane sends a packet within the session, if there is room.
func (s *Session) sendOnKernelLane(now Time, kind wire.Type, content []byte) {
	if b := s.begin(now, kind, packet.Kernel, len(content)); b != nil {
		copy(b[wire.HeaderSize:], content)
		s.finish(b)
	}
}

// begin starts a packet in the Network's memory and returns it with its header
// written. If there is no room it returns nil, and the session is tried again.
func (s *Session) begin(now Time, kind wire.Type, lane packet.Lane, bodySize int) []byte {
	h := s.packer.header(kind, lane, s.packer.overhead()+bodySize)
	s.engine.unflushed = true
	b := s.path.route.Reserve(lane, h.Length, 1)
	if b == nil {
		s.path.noteRingFull(now)
		return nil
	}
	s.packer.start(b, &h)
	return b
}

// finish protects and queues the packet from begin.
func (s *Session) finish(b []byte) {
	s.packer.protect(b)
	s.commit(1, len(b))
}

func (s *Session) commit(packets, size int) {
	medium := s.packer.commit(s.path.route)
	s.counters.Sent[medium].add(Traffic{Packets: uint64(packets), Bytes: uint64(packets * size)})
}
