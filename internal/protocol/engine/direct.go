package engine

import "github.com/srcp/srcp/internal/protocol/wire"

// directDelivery hands a request or a reply straight to a reader who is polling for it, in
// the manner of TCP's header prediction. The message never enters the session's
// buffer, and the acknowledgement that rode on it is put off until the reader's
// answer is on the wire. To the session, that is only an acknowledgement that took a
// microsecond longer to come.
type directDelivery struct {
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
func (e *Engine) Expect(room int) { e.direct.room = min(room, e.config.MaxMessage) + 1 }

// Collect returns the message that Expect was for, if it has come. The bytes are valid
// until the next Expect. The engine is then Active, but Transmit can wait.
func (e *Engine) Collect() (from *Session, message []byte) {
	x := &e.direct
	from, x.from, x.room = x.from, nil, 0
	return from, x.message
}

// Unexpect leaves the next message to Peek after all.
func (e *Engine) Unexpect() { e.direct.room = 0 }

// DeliveredDirectly reports whether Collect has a message.
func (e *Engine) DeliveredDirectly() bool { return e.direct.from != nil }

// deliverDirectly is receive for the next packet in order, if it holds one whole message
// and asks for nothing. Otherwise it does nothing, and reports false.
func (s *Session) deliverDirectly(now Time, a *arrival, n number) bool {
	x, r := &s.engine.direct, &s.in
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

// applyDeferredAck does what deliverDirectly put off. It comes before anything that depends on it.
func (e *Engine) applyDeferredAck() {
	if e.direct.owed != nil {
		e.direct.owed.applyDeferredAck()
	}
}

func (s *Session) applyDeferredAck() {
	x := &s.engine.direct
	x.owed, x.ack.Payload = nil, nil
	if s.state == stateOpen {
		s.acknowledged(x.ackAt, &x.ack)
		s.in.credit.stopStreaming()
		s.consumed()
		s.touch()
	}
}
