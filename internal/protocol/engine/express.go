package engine

import (
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// express hands a request or a reply straight to a reader who is polling for it, in
// the manner of TCP's header prediction. The message never enters the session's
// buffer, and the acknowledgement that rode on it is put off until the reader's
// answer is on the wire. To the session, that is only an acknowledgement that took a
// microsecond longer to come.
type express struct {
	// room is the largest message that the reader takes, plus one. It is zero if
	// there is no such reader.
	room int
	// from is set while message waits for Collect.
	from    *Session
	message []byte

	// owed is set while that session has yet to see ack, which came at ackAt.
	owed  *Session
	ack   wire.Data
	ackAt Time
}

// Expect lets the next message, if it has at most room bytes, bypass Peek. It may
// follow only a Peek that found nothing, and Collect must follow it.
func (e *Engine) Expect(room int) { e.express.room = min(room, e.config.MaxMessage) + 1 }

// Collect returns the message that Expect was for, if it has come. The bytes are valid
// until the next Expect. The engine is then Active, but Transmit can wait.
func (e *Engine) Collect() (from *Session, message []byte) {
	x := &e.express
	from, x.from, x.room = x.from, nil, 0
	return from, x.message
}

// Unexpect leaves the next message to Peek after all.
func (e *Engine) Unexpect() { e.express.room = 0 }

// Expressed reports whether Collect has a message.
func (e *Engine) Expressed() bool { return e.express.from != nil }

// receiveExpress is receive for the next packet in order, if it holds one whole message
// and asks for nothing. Otherwise it does nothing, and reports false.
func (s *Session) receiveExpress(now Time, a *arrival, n number) bool {
	x, r := &s.engine.express, &s.in
	d := &x.ack
	if a.header.Type != wire.TypeData || n != r.newest+1 || s.state != stateOpen || !s.proven ||
		r.read != r.received || r.hasHoles() || s.engine.inbox.len() > 0 || s.peer.heldBack() ||
		d.Parse(a.body()) != nil || d.Flags != 0 || d.Position != wire.Low(r.received) || !s.plausible(d) {
		return false
	}
	record, prefix, err := wire.ParseRecord(d.Payload)
	size, isMessage := record.MessageSize()
	end := r.received + position(len(d.Payload))
	if err != nil || !isMessage || int64(prefix)+size != int64(len(d.Payload)) || size >= int64(x.room) || end > s.in.credit.advertised {
		return false
	}
	x.message = append(x.message[:0], d.Payload[prefix:]...)
	x.room, x.from, x.owed, x.ackAt = 0, s, s, now

	s.in.acks.note(now, n, false, d, a)
	s.noteInflow(d)
	s.path.noteDelivery(now)
	r.passUnbuffered(n, end)
	s.heard(now, n)
	s.counters.MessagesReceived++
	s.counters.Received[a.Medium].count(len(a.bytes))
	raise(s.engine.Readers)
	return true
}

// passUnbuffered counts the one message of packet n, which ends at end, as received and read.
func (r *receiver) passUnbuffered(n number, end position) {
	r.read, r.parsed, r.received, r.needed, r.buffer.base = end, end, end, end+1, end
	r.complete++
	r.taken++
	r.newestData = n
}

// Lone reports whether a message of this size would leave at once, in a packet of its own.
func (s *Session) Lone(size int) bool {
	o, e := &s.out, s.engine
	size += wire.MaxRecordSize
	return s.state == stateOpen && s.path.direct.works && e.burst.length < burstStart && e.active.len() == 0 && !e.unflushed &&
		o.allSent() && !s.in.hasHoles() && o.end+position(size) <= o.limit &&
		s.packer.overhead()+wire.DataSize+size < s.path.mtu.size && s.path.flight.bytes+2*s.path.mtu.size < s.path.congestion.window
}

// SendLone is Queue for a message that is Lone, but puts it on the wire before anything
// else is done, so that a round trip waits for none of the bookkeeping. If it cannot,
// it does nothing and reports false.
func (s *Session) SendLone(now Time, msg []byte) bool {
	o, p := &s.out, &s.path
	if now < p.congestion.sendAt || p.route.Info() != p.info || !p.mayBypass(now) ||
		o.refusal(len(msg), s.engine.config.MaxMessage) != nil || !o.hasRoom(len(msg)) {
		return false
	}
	record := wire.MessageRecord(len(msg))
	lone := span{o.end, o.end + position(record.Size()+len(msg))}
	size := s.packer.overhead() + wire.DataSize + lone.size()
	b, payload := s.beginData(now, packet.Direct, lone, o.dataFlags(lone, false, size, p))
	if b == nil {
		return false
	}
	_ = append(record.Append(payload[:0]), msg...)
	s.finish(b)
	s.engine.network.Hasten()

	o.countMessage()
	s.enqueue(record, msg)
	s.noteData(now, packet.Direct, lone, size)
	s.noteSent(now, lone, false, size)
	return true
}

// catchUp does what receiveExpress put off. It comes before anything that depends on it.
func (e *Engine) catchUp() {
	if e.express.owed != nil {
		e.express.owed.catchUp()
	}
}

func (s *Session) catchUp() {
	x := &s.engine.express
	x.owed, x.ack.Payload = nil, nil
	if s.state == stateOpen {
		s.acknowledged(x.ackAt, &x.ack)
		s.in.credit.stopStreaming()
		s.consumed()
		s.touch()
	}
}
