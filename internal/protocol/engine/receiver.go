package engine

import (
	"fmt"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// receiver is a session's incoming ordered bytes:
//
//	taken │ whole records │ part of one │ holes and ranges │
//	    read           parsed       received
type receiver struct {
	buffer                 buffer
	read, parsed, received position
	// needed is how far received must get before another record can be whole.
	needed position
	// previewed is the end of the last step that any Preview took.
	previewed position
	// ranges are the bytes held beyond received.
	ranges rangeSet
	// newest is the highest packet number seen, and newestData the highest of a
	// data packet, which a probe in another medium may always overtake.
	newest, newestData number

	// complete counts the messages below parsed, and taken those that the
	// application has read to their end.
	complete, taken int64
	// rest is what a stream has left of the message that it is reading.
	rest int
	// ended and receipt are set once those records have arrived.
	ended, receipt bool
	// discarding is set once the application will read no more.
	discarding bool
	// announce and farewell are the events still to deliver.
	announce, farewell bool
}

func (r *receiver) highest() position {
	if n := r.ranges.len(); n > 0 {
		return r.ranges.held[n-1].end
	}
	return r.received
}

func (r *receiver) queued() int { return int(r.highest() - r.read) }

// store takes a payload that lies within the credit.
func (s *Session) store(now Time, start position, payload []byte) {
	r := &s.in
	end := start + position(len(payload))
	if end <= r.received {
		s.counters.Drops[DropDuplicate]++
		return
	}
	if start > r.received {
		if !r.ranges.add(span{start, end}, wire.MaxRanges+int(s.credit.advertised-r.received)/bytesPerRange) {
			s.counters.Drops[DropOverflow]++
			return
		}
		r.buffer.write(start, payload)
		return
	}
	r.buffer.write(r.received, payload[r.received-start:])
	r.received = r.ranges.join(end)
	if r.received >= r.needed {
		s.parse(now)
	}
}

// parse hands on the records that have become whole, even if a bad one follows.
func (s *Session) parse(now Time) {
	r := &s.in
	before := r.parsed
	if s.passRecords(now); r.parsed == before {
		return
	}
	if r.discarding || r.taken == r.complete {
		s.consume(r.parsed)
	}
	s.deliverable()
}

// passRecords moves parsed past the whole records.
func (s *Session) passRecords(now Time) {
	r := &s.in
	for {
		s.passSmall()
		r.needed = r.received + 1
		if r.parsed == r.received {
			break
		}
		record, prefix, err := r.buffer.record(span{r.parsed, r.received})
		if err == nil && prefix == 0 {
			break
		}
		size, isMessage := record.MessageSize()
		if err != nil || !s.mayFollow(record) {
			s.reject(now, wire.StatusViolation, ErrProtocol, "a malformed record")
			return
		}
		if !isMessage {
			s.takeMark(record)
			r.parsed += position(prefix)
			continue
		}
		if limit := s.engine.config.MaxMessage; size > int64(limit) {
			detail := fmt.Sprintf("a message of %d bytes; the receiver's Config.MaxMessage is %d", size, limit)
			s.reject(now, wire.StatusTooLarge, ErrTooLarge, detail)
			return
		}
		if r.needed = r.parsed + position(prefix) + position(size); r.needed > r.received {
			break
		}
		r.parsed = r.needed
		r.complete++
		s.counters.MessagesReceived++
	}
}

// mayFollow reports whether record is allowed at this point. The marks are for
// streams, and come once each.
func (s *Session) mayFollow(record wire.Record) bool {
	stream := s.engine.config.Kind == wire.Stream
	switch record {
	case wire.RecordEnd:
		return stream && !s.in.ended
	case wire.RecordReceipt:
		return stream && s.out.ended && !s.in.receipt
	}
	return !s.in.ended
}

func (s *Session) takeMark(record wire.Record) {
	if record == wire.RecordEnd {
		s.in.ended = true
		return
	}
	s.in.receipt = true
	s.progress()
}

// consume frees the bytes below read.
func (s *Session) consume(read position) {
	r := &s.in
	r.read, s.engine.shortcut = read, shortcut{}
	r.buffer.keep(span{read, r.highest()})
	s.consumed()
}

// discardUnread gives up what the application has not read, now and from now on.
func (s *Session) discardUnread() {
	r := &s.in
	r.discarding, r.announce, r.farewell = true, false, false
	if !s.retired {
		s.consume(r.parsed)
		s.retireIfDone()
	}
}

// dropPartial gives up the bytes that can no longer become a message.
func (s *Session) dropPartial() {
	r := &s.in
	r.received, r.ranges = r.parsed, rangeSet{}
	r.buffer.cut(span{r.read, r.parsed})
	s.stopCredit()
}
