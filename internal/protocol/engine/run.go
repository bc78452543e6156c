package engine

import (
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// sendRun follows a full packet of new bytes with up to limit more that differ from
// it only in number, position and payload, and returns how many it sent. It stops
// short of any packet that dataFlags would have to think about, so it sends just
// what transmitTrain's own loop would, in half the time.
func (s *Session) sendRun(now Time, lane packet.Lane, end position, limit int, uncopied []byte) (sent int) {
	o, c, size := &s.out, &s.congestion, s.path.size
	payload := size - s.overhead() - wire.DataSize
	limit = min(limit, int(min(end, o.limit, o.end-1)-o.next)/payload, (c.window-s.flight.bytes)/size)
	if limit <= 0 || s.smallWindow() || s.in.ranges.len() > 0 || now < s.path.singlyUntil {
		return 0
	}
	var head wire.DataHead
	header := s.header(wire.TypeData, lane, size)
	s.engine.outgoing.Flags = wire.More
	head.Set(&header, &s.engine.outgoing)

	rtt := s.rtt.current()
	for limit = c.paced(now, size, rtt, limit); sent < limit; {
		run := s.path.route.Reserve(lane, size, limit-sent)
		if run == nil {
			break
		}
		count, first, from := len(run)/size, s.last+1, o.next
		for i := range count {
			s.last++
			head.Put(run[i*size:], wire.Low(s.last), wire.Low(o.next))
			p := s.flight.packets.grow()
			p.number, p.sentAt, p.size = s.last, now, int32(size)
			p.span.start, p.span.end = o.next, o.next+position(payload)
			o.next += position(payload)
			c.pace(now, size, rtt)
		}
		s.fillRun(run, first, from, uncopied)
		s.commit(count, size)
		sent += count
	}
	s.flight.bytes += sent * size
	o.unasked += sent * size
	s.counters.DataPackets += uint64(sent)
	return sent
}

// fillRun is fillData for each full packet of a run.
func (s *Session) fillRun(run []byte, n number, from position, uncopied []byte) {
	size := s.path.size
	payload := size - s.overhead() - wire.DataSize
	for len(run) > 0 {
		view := s.out.view(from, uncopied)
		count := min(len(view)/payload, len(run)/size)
		if count > 0 && s.cipher == nil {
			wire.FillRun(run[:count*size], size, view)
		} else {
			count = 1
			s.fillData(run[:size], n, span{from, from + position(payload)}, uncopied)
		}
		run, n, from = run[count*size:], n+number(count), from+position(count*payload)
	}
}

// fillData ends the packet b, numbered n, with the bytes of payload and its protection.
func (s *Session) fillData(b []byte, n number, payload span, uncopied []byte) {
	end := len(b) - s.overhead() + wire.HeaderSize
	start := end - payload.size()
	from, rest := payload.start, b[start:end]
	if s.cipher != nil {
		for len(rest) > 0 {
			copied := copy(rest, s.out.view(from, uncopied))
			from, rest = from+position(copied), rest[copied:]
		}
		s.seal(b, n)
		return
	}
	sum := wire.StartChecksum(b[:start])
	for len(rest) > 0 {
		part := s.out.view(from, uncopied)
		part = part[:min(len(part), len(rest))]
		sum = sum.Copy(rest, part)
		from, rest = from+position(len(part)), rest[len(part):]
	}
	sum.Put(b)
}
