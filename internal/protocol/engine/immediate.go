package engine

import (
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file is the short way out for a request or a reply on the direct lane.

// maySendImmediately reports whether a message of this size would leave at once, in a packet
// of its own.
func (s *Session) maySendImmediately(size int) bool {
	o, e := &s.out, s.engine
	size += wire.MaxRecordSize
	return s.state == stateOpen && s.path.direct.works && e.burst.length < burstStart && !e.burst.holds(e.burst.lastAt) && e.active.len() == 0 && !e.unflushed &&
		o.allSent() && !s.in.hasHoles() && o.end+position(size) <= o.limit &&
		s.packer.overhead()+wire.DataSize+size < s.path.mtu.size && s.path.flight.bytes+2*s.path.mtu.size < s.path.congestion.window
}

// sendImmediately is Queue for a message that maySendImmediately allows. It puts the message
// on the wire before anything else is done, so that a round trip waits for none of the
// bookkeeping. If it cannot, it does nothing and reports false.
func (s *Session) sendImmediately(now Time, msg []byte) bool {
	o, p := &s.out, &s.path
	if now < p.congestion.sendAt || p.route.Info() != p.info || !p.mayBypass(now) ||
		o.refusal(len(msg), s.engine.config.MaxMessage) != nil || !o.hasRoom(len(msg)) {
		return false
	}
	record := wire.MessageRecord(len(msg))
	immediate := span{o.end, o.end + position(record.Size()+len(msg))}
	size := s.packer.overhead() + wire.DataSize + immediate.size()
	b, payload := s.beginData(now, packet.Direct, immediate, o.dataFlags(immediate, false, size, p))
	if b == nil {
		return false
	}
	_ = append(record.Append(payload[:0]), msg...)
	s.finish(b)
	s.engine.network.Hasten()

	o.countMessage()
	s.enqueue(record, msg)
	s.noteData(now, packet.Direct, immediate, size)
	s.noteSent(now, immediate, false, size)
	return true
}
