package engine

import (
	"github.com/srcp/srcp/internal/packet"
	"github.com/srcp/srcp/internal/wire"
)

// sendRun follows a full packet of new bytes with up to limit more that differ from
// it only in number, position and payload, and returns how many it sent. It stops
// short of any packet that dataFlags would have to think about, so it sends just
// what transmitTrain's own loop would, in half the time.
func (s *Session) sendRun(now Time, lane packet.Lane, end position, limit int) (sent int) {
	o, c, size := &s.out, &s.congestion, s.path.size
	payload := size - s.overhead() - wire.DataSize
	limit = min(limit, int(min(end, o.limit, o.end-1)-o.next)/payload, (c.window-s.flight.bytes)/size)
	if limit <= 0 || s.smallWindow() || len(s.in.ranges) > 0 || now < s.path.singlyUntil {
		return 0
	}
	var head wire.DataHead
	header := s.header(wire.TypeData, lane, size)
	s.engine.outgoing.Flags = wire.More
	head.Set(&header, &s.engine.outgoing)

	rtt, route := s.rtt.current(), s.path.route
	for ; sent < limit && now >= c.sendAt; sent++ {
		b := route.Reserve(lane, size)
		if b == nil {
			break
		}
		s.last++
		head.Put(b, wire.Low(s.last), wire.Low(o.next))
		s.finishData(b, len(head), o.next)
		p := s.flight.packets.grow()
		p.number, p.sentAt, p.size = s.last, now, int32(size)
		p.span.start, p.span.end = o.next, o.next+position(payload)
		o.next += position(payload)
		c.pace(now, size, rtt)
	}
	s.flight.bytes += sent * size
	o.unasked += sent * size
	s.counters.DataPackets += uint64(sent)
	return sent
}

// finishData fills the packet b, from its byte at start, with the ordered bytes from
// a position. It then protects and queues it.
func (s *Session) finishData(b []byte, start int, from position) {
	rest := b[start : len(b)-s.overhead()+wire.HeaderSize]
	if s.cipher != nil {
		s.out.buffer.read(from, rest)
		s.finish(b)
		return
	}
	sum := wire.StartChecksum(b[:start])
	for len(rest) > 0 {
		part := s.out.buffer.view(from)
		part = part[:min(len(part), len(rest))]
		sum = sum.Copy(rest, part)
		from, rest = from+position(len(part)), rest[len(part):]
	}
	sum.Put(b)
	s.commit(b)
}
