package engine

import (
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// sendRun follows a full packet of new bytes with up to limit more that differ from
// it only in number, position and payload, and returns how many it sent. It stops
// short of any packet that dataFlags would have to think about, so it sends just
// what transmitBatch's own loop would, in half the time.
func (s *Session) sendRun(now Time, lane packet.Lane, end position, limit int, uncopied []byte) (sent int) {
	o, p, k, size := &s.out, &s.path, &s.packer, s.path.mtu.size
	payload := size - k.overhead() - wire.DataSize
	limit = min(limit, int(min(end, o.limit, o.end-1)-o.next)/payload, (p.congestion.window-p.flight.bytes)/size)
	if o.smallWindow(p) {
		// The packets that use half of it, or fill it, may have to ask for an acknowledgement.
		window := o.window(p)
		limit = min(limit, (window/2-o.unasked-1)/size, (window-p.flight.bytes)/size-1)
	}
	if limit <= 0 || s.in.hasHoles() || !p.mayBatch(now) {
		return 0
	}
	var head wire.DataHead
	header := k.header(wire.TypeData, lane, size)
	s.engine.outgoing.Flags = wire.More
	head.Set(&header, &s.engine.outgoing)

	for limit = p.congestion.paced(now, size, p.rtt.current(), limit); sent < limit; {
		run := p.route.Reserve(lane, size, limit-sent)
		if run == nil {
			break
		}
		count, first, from := len(run)/size, k.last+1, o.next
		k.startRun(run, size, &head, from, payload)
		k.fillRun(run, size, first, from, o, uncopied)
		s.commit(count, size)
		o.sentRun(count, size, payload)
		p.sentRun(now, first, from, count, payload)
		sent += count
	}
	s.counters.DataPackets += uint64(sent)
	return sent
}

// startRun is start for each packet of a run, whose payloads begin at from.
func (k *packer) startRun(run []byte, size int, head *wire.DataHead, from position, payload int) {
	for at := 0; at < len(run); at, from = at+size, from+position(payload) {
		k.last++
		head.Put(run[at:], wire.Low(k.last), wire.Low(from))
	}
}

// sentRun is sent for count full packets, numbered from n, with consecutive payloads.
func (p *path) sentRun(now Time, n number, from position, count, payload int) {
	size, rtt := p.mtu.size, p.rtt.current()
	for range count {
		sent := p.flight.packets.grow()
		sent.number, sent.sentAt, sent.size = n, now, int32(size)
		sent.span.start, sent.span.end = from, from+position(payload)
		n, from = n+1, sent.span.end
		p.congestion.pace(now, size, rtt)
	}
	p.flight.bytes += count * size
}

// fillRun is fillData for each full packet of a run.
func (k *packer) fillRun(run []byte, size int, n number, from position, o *sender, uncopied []byte) {
	payload := size - k.overhead() - wire.DataSize
	for len(run) > 0 {
		view := o.view(from, uncopied)
		count := min(len(view)/payload, len(run)/size)
		if count > 0 && k.cipher == nil {
			wire.FillRun(run[:count*size], size, view)
		} else {
			count = 1
			k.fillData(run[:size], n, span{from, from + position(payload)}, o, uncopied)
		}
		run, n, from = run[count*size:], n+number(count), from+position(count*payload)
	}
}
